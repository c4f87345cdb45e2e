//! Scores over TCP, in a line protocol and in HTTP. docs/serving.md specifies both.

mod connection;
mod event_loop;
mod http;
mod line_protocol;
mod reload;
mod requests;
mod socket;
mod statistics;
mod workers;

use std::path::Path;

use crate::cluster::Access;
use crate::error::{Error, Result};
use crate::model::ModelFiles;
use crate::os;
use connection::Protocol;
use event_loop::EventLoop;
use reload::Reloader;
use requests::RequestHandler;
pub(crate) use workers::ServeOptions;
use workers::WorkerPool;

/// Serves until a stop signal. With `reload`, follows the models that appear in that folder.
pub(crate) fn serve(
    model: &Path,
    mut options: ServeOptions,
    access: Access,
    reload: Option<&Path>,
) -> Result<()> {
    if let Some(file) = reload.filter(|folder| folder.is_file()) {
        return Err(Error::input("--reload takes a folder, such as OUT/published").at(file.display()));
    }
    let addresses = [(Protocol::Lines, options.listen.clone()), (Protocol::Http, options.http.clone())];
    let listen = || -> Result<Vec<_>> {
        let given = addresses.iter().filter_map(|(protocol, address)| Some((*protocol, address.as_ref()?)));
        given.map(|(protocol, address)| Ok((protocol, access.listen(address)?))).collect()
    };
    // A wrong address shows before a long load. But the ports stay shut until the model is ready,
    // since that is what a load balancer's probe goes by.
    drop(listen()?);
    if reload == Some(model) {
        reload::wait_for_first(model)?;
    }
    let (found, weights) = ModelFiles::load(model)?;
    if options.columns.is_empty() {
        // Clients go on sending these, whatever a later model's net lists.
        options.columns = weights.graph().schema().layout.columns;
    }
    let pool = WorkerPool::new(weights, &found.files, &options)?;
    let handler = RequestHandler::new(pool, access.clone(), options.name.clone());
    let reloader = reload.map(|folder| Reloader::start(folder, found.files, options)).transpose()?;
    os::catch_stop_signals();
    let served = EventLoop::new(handler, listen()?).and_then(|event_loop| event_loop.run(reloader));
    served.map_err(|error| Error::failure(format!("cannot serve: {error}")))
}
