"""`rtpredict limits`."""

from rtpredict.cli.app import Json, command, show
from rtpredict.spec.options import ConfigOptions, SetupOptions


class LimitsOptions(SetupOptions, ConfigOptions):
    pass


@command()
def limits(options: LimitsOptions, as_json: Json = False) -> None:
    """Print the limits in force for each signal, and where each came from."""
    from rtpredict.api.limits import LimitsInForce
    from rtpredict.api.setups import named_setup

    show(LimitsInForce(named_setup(options)), as_json)
