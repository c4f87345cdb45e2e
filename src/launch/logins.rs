//! Bounds the ssh logins that are under way at once. Beyond `MaxStartups` of them, sshd drops connections at random.

use std::collections::HashMap;

use super::process::Process;

/// `MaxStartups` begins to drop at 10 by default, and other users of the host log in too.
const PER_HOST: usize = 8;

pub(super) struct LoginLimit {
    /// For all hosts together. There is none until a login fails, as it does at a shared jump host or a strict sshd.
    total: usize,
    /// For each process, by its index, the most logins that were under way during its last, its own included.
    most_under_way: HashMap<usize, usize>,
}

impl LoginLimit {
    pub fn new() -> Self {
        Self { total: usize::MAX, most_under_way: HashMap::new() }
    }

    /// Those of `due`, which are rising indices of processes, that may start now.
    pub fn admit(&mut self, processes: &[Process], mut due: Vec<usize>) -> Vec<usize> {
        let (mut per_host, mut total) = (HashMap::<&str, usize>::new(), 0);
        for host in processes.iter().filter(|it| it.is_logging_in()).filter_map(|it| it.host.as_deref()) {
            *per_host.entry(host).or_default() += 1;
            total += 1;
        }
        due.retain(|&index| {
            let Some(host) = processes[index].host.as_deref() else { return true };
            let at_host = per_host.entry(host).or_default();
            let may_start = *at_host < PER_HOST && total < self.total;
            if may_start {
                (*at_host, total) = (*at_host + 1, total + 1);
                self.most_under_way.insert(index, 1);
            }
            may_start
        });
        for (index, most) in &mut self.most_under_way {
            if processes[*index].is_logging_in() || due.binary_search(index).is_ok() {
                *most = total.max(*most);
            }
        }
        due
    }

    /// Notes that a process could not log in. Tells whether other logins may be the cause, and then allows fewer.
    pub fn blames_others(&mut self, index: usize) -> bool {
        let under_way = self.most_under_way.get(&index).copied().unwrap_or(1);
        if under_way > 1 {
            self.total = self.total.min(under_way / 2);
        }
        under_way > 1
    }
}
