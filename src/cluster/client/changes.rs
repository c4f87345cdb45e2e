//! What the lead asks of the servers in order to publish only what has changed. No weight may change meanwhile.

use wire::protocol::{Blob, Message, TableStatus};

use super::connections::Outcome;
use super::session::Client;
use crate::error::Result;
use crate::store::Piece;

impl Client {
    /// The weights as they are now are published under this name, which is not empty.
    pub async fn mark_published(&mut self, mark: Blob) -> Outcome<()> {
        self.request_all(&Message::MarkPublished { mark }).await
    }

    /// Of all servers together. It has a mark only if they all have the same.
    pub async fn table_status(&mut self) -> Outcome<TableStatus> {
        self.servers.broadcast(&Message::GetTableStatus);
        let zeros = vec![0; self.spec.tables.len()];
        let mut total =
            TableStatus { mark: None, rows: zeros.clone(), changed: zeros.clone(), deleted: zeros };
        for server in 0..self.servers.count() {
            let Message::TableStatus(own) = self.servers.receive(server, false).await? else {
                return Err(self.servers.unexpected(server));
            };
            total.mark = own.mark.filter(|mark| server == 0 || total.mark.as_ref() == Some(mark));
            for (sums, terms) in [
                (&mut total.rows, own.rows),
                (&mut total.changed, own.changed),
                (&mut total.deleted, own.deleted),
            ] {
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = sum.saturating_add(term));
            }
        }
        Ok(total)
    }

    /// Hands over, in the order of a delta, every tensor, and each table's changed rows and then its deleted keys.
    pub async fn download_changes(&mut self, mut take: impl FnMut(&Piece) -> Result<()>) -> Outcome<()> {
        self.read_pieces(&|parameter, from| Message::ReadChanges { parameter, from }, &mut take).await
    }
}
