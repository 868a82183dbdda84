"""The functions behind the commands, one module a verb. `rtpredict` exports each of them.

A verb takes a source of shots, and keywords that are named as its command's flags are. It returns
a `display.Result`, which the command prints.
"""
