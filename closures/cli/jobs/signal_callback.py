"""Keep the process's own SIGTERM handling while a Trainer runs."""

import signal
import threading

from lightning import Callback, LightningModule, Trainer


class KeepSigtermHandler(Callback):
    """Reinstate the SIGTERM handler that was in force when this callback was created.

    Lightning's handler exits with status 0. That reports an unfinished job as a success, and ends
    a submitit job before the signal that would requeue it.
    """

    def __init__(self) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A spawned process has handlers of its own.
        return type(self), ()

    def _reinstate_handler(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handler)
        if trainer.received_sigterm:
            # It arrived since Lightning installed its handler.
            trainer._signal_connector.received_sigterm = False
            signal.raise_signal(signal.SIGTERM)

    on_sanity_check_start = on_train_start = on_validation_start = _reinstate_handler
    on_test_start = on_predict_start = _reinstate_handler

    def on_exception(
        self, trainer: Trainer, pl_module: LightningModule, exception: BaseException
    ) -> None:
        if trainer.strategy.launcher is not None:
            trainer.strategy.launcher.kill(signal.SIGKILL)
