//! What the operator asks of a running server.

pub(super) use self::platform::Signals;

pub(crate) enum Signal {
    #[cfg_attr(not(unix), expect(dead_code, reason = "there is no SIGHUP"))]
    Reload,
    Stop,
}

#[cfg(unix)]
mod platform {
    use tokio::signal::unix::{self, SignalKind};

    use super::Signal;

    pub(crate) struct Signals {
        hangup: unix::Signal,
        interrupt: unix::Signal,
        terminate: unix::Signal,
    }

    impl Signals {
        pub(crate) fn install() -> std::io::Result<Self> {
            Ok(Self {
                hangup: unix::signal(SignalKind::hangup())?,
                interrupt: unix::signal(SignalKind::interrupt())?,
                terminate: unix::signal(SignalKind::terminate())?,
            })
        }

        pub(crate) async fn next(&mut self) -> Signal {
            tokio::select! {
                _ = self.hangup.recv() => Signal::Reload,
                _ = self.interrupt.recv() => Signal::Stop,
                _ = self.terminate.recv() => Signal::Stop,
            }
        }
    }
}

#[cfg(windows)]
mod platform {
    use tokio::signal::windows::{CtrlC, ctrl_c};

    use super::Signal;

    pub(crate) struct Signals(CtrlC);

    impl Signals {
        pub(crate) fn install() -> std::io::Result<Self> {
            ctrl_c().map(Self)
        }

        pub(crate) async fn next(&mut self) -> Signal {
            self.0.recv().await;
            Signal::Stop
        }
    }
}
