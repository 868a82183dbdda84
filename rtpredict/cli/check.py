"""`rtpredict check`."""

from rtpredict.cli.app import command
from rtpredict.spec.options import setting, switch
from rtpredict.spec.settings import WATCHER_FLAGS, SettingsFlags


class CheckFlags(SettingsFlags):
    setup_id: str | None = setting(None, "ID", "The set-up that must be in force.")
    allow_test_frames: bool = switch("Pass although the frames are marked as test frames.")
    allow_unknown_receiver: bool = switch("Pass although a receiver over UDP never replies.")


@command(only=f"setup_id allow_test_frames allow_unknown_receiver {WATCHER_FLAGS}")
def check(flags: CheckFlags) -> None:
    """Check the running service before a shot.

    It exits with 0 only if the service is ready on real frames, and a receiver is listening.
    """
    from rtpredict.service import readiness

    print(
        readiness.check(
            flags.loaded(),
            flags.setup_id and flags.setup_id.lower().removeprefix("0x"),  # As in a C header.
            allow_test_frames=flags.allow_test_frames,
            allow_unknown_receiver=flags.allow_unknown_receiver,
        )
    )
