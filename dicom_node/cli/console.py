"""`angionode console`."""

from typing import Annotated

import typer

from dicom_node.cli.common import ConfigOption, administration, fail


def console(
    config: ConfigOption = None,
    secret: Annotated[
        bool, typer.Option("--secret", help="Print only the secret, for the API.")
    ] = False,
    renew: Annotated[
        bool, typer.Option("--renew", help="Make a new secret first, which signs everyone out.")
    ] = False,
) -> None:
    """Print the link that signs in to the web console."""
    from dicom_node.console.secret import ADDRESS_FILE, read_secret, renew_secret, sign_in_link

    with administration(config) as operations:
        data_dir = operations.config.data_dir
        address_file = data_dir / ADDRESS_FILE
        if not (secret or address_file.exists()):
            raise fail("No console is running. If the node is, its log says why.")
        if renew:
            renew_secret(data_dir)
            operations.note("secret renewed")
        current = read_secret(data_dir)
        typer.echo(current if secret else sign_in_link(address_file.read_text().strip(), current))
