//! Brings checkpoint files into a server's folder, one after another, from wherever they are.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::time::Duration;

use wire::protocol::{Attach, CheckpointFile, Message};

use crate::cluster::disk::{BackgroundWork, Disk, PendingFile};
use crate::cluster::errors::{STALL_TIMEOUTS, missing, printable, stalled};
use crate::cluster::transport::{Disconnect, NetEvent, Outbox, Peer, Time};
use crate::cluster::{checkpoint_store, placement};
use crate::error::{Error, Result};
use crate::store::Partition;

/// Chunks that are asked for and have not come.
const WINDOW: usize = 4;
const REDIAL_AFTER: Duration = Duration::from_millis(100);

/// This server, and how it reaches the others.
#[derive(Clone)]
pub(crate) struct Servers {
    pub own: Partition,
    pub endpoints: Vec<String>,
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// The files were just saved. They come from their owners, and steps must not wait for the disk.
    Copy,
    /// A generation begins. Any file may be damaged, and any server may have a good copy.
    Restore,
}

/// A server to ask, and how many of its copies have proved damaged.
type Source = (usize, u32);

enum Stage {
    /// The next file has not been looked for.
    Next,
    DialAt(Time),
    Receiving(Peer, Source, Option<Box<dyn PendingFile>>),
    /// A new copy is synced, and then read back.
    Committing(Box<dyn BackgroundWork>),
    Verifying(Box<dyn BackgroundWork>),
}

pub(super) struct Fetcher {
    pub terms: Attach,
    servers: Servers,
    purpose: Purpose,
    /// The first is being fetched.
    wanted: VecDeque<CheckpointFile>,
    sources: VecDeque<Source>,
    stage: Stage,
    /// What is wrong with the file that is here.
    fault: String,
    progress_at: Time,
    failure: Option<Error>,
}

impl Fetcher {
    pub fn new(terms: &Attach, servers: &Servers, purpose: Purpose, wanted: Vec<CheckpointFile>) -> Self {
        Self {
            terms: terms.clone(),
            servers: servers.clone(),
            purpose,
            wanted: wanted.into(),
            sources: VecDeque::new(),
            stage: Stage::Next,
            fault: String::new(),
            progress_at: Time::ZERO,
            failure: None,
        }
    }

    pub fn has_dialed(&self, peer: Peer) -> bool {
        matches!(self.stage, Stage::Receiving(dialed, ..) if dialed == peer)
    }

    /// Once this returns, it does nothing more to the disk.
    pub fn give_up(self, net: &mut dyn Outbox) {
        if let Stage::Receiving(peer, ..) = self.stage {
            net.close(peer);
        }
    }

    /// Does what it can without waiting for a peer. Gives the outcome once there is one.
    pub fn advance(&mut self, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Option<Result<()>> {
        while self.failure.is_none() {
            let Some(&file) = self.wanted.front() else { return Some(Ok(())) };
            match self.step(file, disk, net) {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => self.failure = Some(error),
            }
        }
        self.hang_up(net);
        self.failure.clone().map(Err)
    }

    /// Tells whether there may be more to do at once.
    fn step(&mut self, file: CheckpointFile, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<bool> {
        let (own, timeout, now) = (self.servers.own, self.servers.timeout, net.now());
        let is_written = match &mut self.stage {
            Stage::Committing(work) | Stage::Verifying(work) => work.is_done(),
            _ => false,
        };
        match std::mem::replace(&mut self.stage, Stage::Next) {
            Stage::Next if self.purpose == Purpose::Restore && self.find_on_this_host(file, disk)? => {
                self.wanted.pop_front();
            }
            Stage::Next => {
                let first = file.server.unwrap_or(0) as usize;
                let asked = if self.purpose == Purpose::Copy { 1 } else { own.count };
                let servers = (first..first + asked).map(|server| server % own.count);
                self.sources = servers.filter(|&server| server != own.index).map(|it| (it, 0)).collect();
                (self.stage, self.progress_at) = (Stage::DialAt(Time::ZERO), net.now());
            }
            Stage::DialAt(at) if now >= at => {
                let dial =
                    |source: Source| Some((net.dial_server(self.servers.endpoints.get(source.0)?)?, source));
                let (peer, source) =
                    self.sources.pop_front().and_then(dial).ok_or_else(|| self.nowhere(file, disk))?;
                self.stage = Stage::Receiving(peer, source, None);
            }
            Stage::Receiving(peer, (server, _), _) if now >= self.progress_at + timeout * STALL_TIMEOUTS => {
                net.close(peer);
                return Err(stalled(&self.name(server), timeout * STALL_TIMEOUTS));
            }
            Stage::Committing(work) if is_written => {
                work.wait()
                    .map_err(|why| disk.cannot_write(&checkpoint_store::name(file, own.index), why))?;
                let verify = move |disk: &mut dyn Disk| checkpoint_store::verify(disk, file, own.index);
                self.stage = Stage::Verifying(disk.in_background(Box::new(verify)));
            }
            Stage::Verifying(work) if is_written => {
                work.wait()
                    .map_err(|why| why.at(disk.display_path(&checkpoint_store::name(file, own.index))))?;
                self.wanted.pop_front();
            }
            waiting => {
                self.stage = waiting;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn find_on_this_host(&mut self, file: CheckpointFile, disk: &mut dyn Disk) -> Result<bool> {
        let (holder, job) = (self.servers.own.index, self.terms.job);
        let Err(fault) = checkpoint_store::verify(disk, file, holder) else { return Ok(true) };
        self.fault = fault.to_string();
        let name = checkpoint_store::name(file, holder);
        for mut input in checkpoint_store::open_beside(disk, job, file) {
            disk.write(&name, |out| io::copy(&mut input, out).map(drop))?;
            if checkpoint_store::verify(disk, file, holder).is_ok() {
                log::info!("{} is copied from another folder of this host", disk.display_path(&name));
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes an event of the connection that it has dialed.
    pub fn handle(&mut self, event: NetEvent, disk: &mut dyn Disk, net: &mut dyn Outbox) {
        self.failure = self.receive(event, disk, net).err();
    }

    fn receive(&mut self, event: NetEvent, disk: &mut dyn Disk, net: &mut dyn Outbox) -> Result<()> {
        let (&mut Stage::Receiving(peer, (server, skip), ref mut draft), Some(&file)) =
            (&mut self.stage, self.wanted.front())
        else {
            return Ok(());
        };
        let name = checkpoint_store::name(file, self.servers.own.index);
        let message = match event {
            NetEvent::Message(_, message) => *message,
            NetEvent::Opened(_) => {
                net.send(peer, Message::Fetch { job: self.terms.job, file, skip });
                return Ok(());
            }
            NetEvent::Closed(_, why) => return self.try_later((server, skip), &why, net),
        };
        match (message, draft.as_mut()) {
            (Message::Ack, None) => {
                *draft = Some(disk.create(&name).map_err(|error| disk.cannot_write(&name, error))?);
                (0..WINDOW).for_each(|_| net.send(peer, Message::FetchMore));
            }
            (Message::Chunk { bytes }, Some(draft)) if !bytes.is_empty() => {
                draft.write_all(&bytes).map_err(|error| disk.cannot_write(&name, error))?;
                net.send(peer, Message::FetchMore);
            }
            (Message::Chunk { .. }, Some(_)) => self.complete(file, (server, skip), disk, net)?,
            (Message::Refused { .. }, _) => drop(self.hang_up(net)),
            (Message::Abort { reason, .. }, _) => {
                return self.try_later((server, skip), &Disconnect::broken(printable(&reason)), net);
            }
            _ => return Err(Error::failure(format!("{} broke the protocol", self.name(server)))),
        }
        self.progress_at = net.now();
        Ok(())
    }

    /// The whole file has come.
    fn complete(
        &mut self,
        file: CheckpointFile,
        (server, skip): Source,
        disk: &mut dyn Disk,
        net: &mut dyn Outbox,
    ) -> Result<()> {
        let Some(draft) = self.hang_up(net) else { return Ok(()) };
        if self.purpose == Purpose::Copy {
            self.stage = Stage::Committing(draft.commit_in_background());
            return Ok(());
        }
        let name = checkpoint_store::name(file, self.servers.own.index);
        draft.commit().map_err(|error| disk.cannot_write(&name, error))?;
        match checkpoint_store::verify(disk, file, self.servers.own.index) {
            Ok(()) => {
                log::info!("fetched {} from {}", disk.display_path(&name), self.name(server));
                self.stage = Stage::Next;
                self.wanted.pop_front();
            }
            Err(fault) => {
                log::warn!("{} has a copy of {name} that cannot be used: {fault}", self.name(server));
                self.sources.push_front((server, skip + 1));
            }
        }
        Ok(())
    }

    /// A server that is out of reach may have the only copy, so it is asked again after the others.
    fn try_later(&mut self, source: Source, why: &Disconnect, net: &mut dyn Outbox) -> Result<()> {
        self.hang_up(net);
        if net.now() >= self.progress_at + self.servers.timeout {
            let why = format!("{}. Servers must reach each other to pass checkpoint files", why.reason());
            return Err(missing(&self.name(source.0), self.servers.timeout, &why));
        }
        self.sources.push_back(source);
        self.stage = Stage::DialAt(net.now() + REDIAL_AFTER);
        Ok(())
    }

    /// Gives what has come so far.
    fn hang_up(&mut self, net: &mut dyn Outbox) -> Option<Box<dyn PendingFile>> {
        let Stage::Receiving(peer, _, draft) = std::mem::replace(&mut self.stage, Stage::DialAt(Time::ZERO))
        else {
            return None;
        };
        net.close(peer);
        draft
    }

    fn name(&self, server: usize) -> String {
        format!("server {server} ({})", self.servers.endpoints.get(server).map_or("", String::as_str))
    }

    fn nowhere(&self, file: CheckpointFile, disk: &dyn Disk) -> Error {
        let (own, owner) = (self.servers.own, file.server.unwrap_or(0) as usize);
        let path = disk.display_path(&checkpoint_store::name(file, own.index));
        if self.purpose == Purpose::Copy || file.server.is_none() {
            return Error::failure(format!("cannot get {path} from {}", self.name(owner)));
        }
        let endpoint =
            placement::saved_on(&self.terms, file.checkpoint).get(owner).filter(|it| !it.is_empty());
        Error::input(format!(
            "no server has a good copy of shard {owner} of {}, which server {owner}{} saved as \
             checkpoints/server-{owner}/{} ({path}: {}). Bring that host back, put the file in that place under any \
             server's --out, or delete the checkpoints folder of every server and trainer to train from the \
             start. With --copies N, a job outlives N - 1 lost disks",
            placement::servers_at(&self.terms, file.checkpoint, own),
            endpoint.map(|it| format!(" at {}", printable(it))).unwrap_or_default(),
            checkpoint_store::name(file, owner),
            self.fault,
        ))
    }
}
