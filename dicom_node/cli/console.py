"""`angionode console`."""

from typing import Annotated

import typer

from dicom_node.cli.common import ConfigOption, administration, config_of_node, fail, plain_errors


def console(
    config: ConfigOption = None,
    secret: Annotated[
        bool, typer.Option("--secret", help="Print only the secret, for the API.")
    ] = False,
    renew: Annotated[
        bool, typer.Option("--renew", help="Make a new secret first, which signs everyone out.")
    ] = False,
) -> None:
    """Print a link that signs in to the web console, once and within ten minutes."""
    from dicom_node.console.links import sign_in_link
    from dicom_node.console.secret import read_secret, renew_secret

    # The database is left alone, as it may not open on a full disk.
    with plain_errors():
        data_dir = config_of_node(config).data_dir
        if renew:
            renew_secret(data_dir)
            typer.echo("The secret is renewed, and everyone is signed out.", err=True)
            with administration(config) as operations:
                operations.note("secret renewed")
        printed = read_secret(data_dir) if secret else sign_in_link(data_dir)
    if printed:
        typer.echo(printed)
    elif not renew:
        raise fail("No console is running. If the node is, its log says why.")
