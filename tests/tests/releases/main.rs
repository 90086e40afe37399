//! Today's worker beside a released one. `tests/check-releases` builds that, and runs these tests.

mod command_line;
mod mixed_fleet;
mod upgrade;

use std::env;

use exq_tests::workers::Program;

/// Which exq a worker was built from.
#[derive(Clone, Copy, Debug)]
enum Version {
    Released,
    Today,
}

impl Version {
    fn worker(self) -> Program {
        match self {
            Self::Today => Program::named("worker"),
            Self::Released => Program::at(
                env::var_os("RELEASED_WORKER")
                    .expect("RELEASED_WORKER is unset; run tests/check-releases"),
            ),
        }
    }
}
