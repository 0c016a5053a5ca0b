"""`people` and `tokens`: the console's accounts, and their API tokens."""

import sys
from typing import Annotated, Literal

import typer

from dicom_node.cli.common import ConfigOption, JsonOption, administration, print_json
from dicom_node.terminal import print_table

people_app = typer.Typer(name="people", no_args_is_help=True, help="Manage the console's accounts.")
tokens_app = typer.Typer(name="tokens", no_args_is_help=True, help="Manage people's API tokens.")

Login = Annotated[str, typer.Argument(help="What the person signs in as.")]
Role = Literal["reader", "administrator"]
NAME = "The full name, as a signature should show it."


@people_app.command("list")
def list_people(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """List the accounts."""
    from storage.records import people

    with administration(config) as operations:
        found = people.everyone(operations.store)
    if as_json:
        print_json(found)
    else:
        rows = ((x.login, x.name, x.role, "open" if x.is_open else "closed") for x in found)
        print_table(("login", "name", "role", "account"), rows)


@people_app.command("add")
def add_person(
    login: Login,
    name: Annotated[str, typer.Argument(help=NAME)],
    role: Annotated[Role, typer.Option(help="What the person may do.")] = "reader",
    config: ConfigOption = None,
) -> None:
    """Make an account. The password is asked for, or read from standard input."""
    from storage.records import people

    with administration(config, creates=True) as operations:
        person = people.Person(login, name, role)
        people.add(operations.store, person, _new_password(), operations.actor)
    typer.echo(f"Added {people.as_login(login)} with the role of {role}.")


@people_app.command()
def change(
    login: Login,
    name: Annotated[str | None, typer.Option(help=NAME)] = None,
    role: Annotated[Role | None, typer.Option(help="What the person may do.")] = None,
    config: ConfigOption = None,
) -> None:
    """Change a person's name or role."""
    from storage.records import people

    if name is None and role is None:
        raise typer.BadParameter("give --name or --role")
    with administration(config) as operations:
        people.change(operations.store, login, operations.actor, name, role)
    typer.echo(f"Saved {login}.")


@people_app.command()
def password(login: Login, config: ConfigOption = None) -> None:
    """Set a password, which signs the person out and opens a closed account again."""
    from storage.records import people

    with administration(config) as operations:
        account = people.get(operations.store, login)
        people.set_password(operations.store, account.login, _new_password(), operations.actor)
    typer.echo(f"Set the password of {account.login}.")


@people_app.command()
def close(login: Login, config: ConfigOption = None) -> None:
    """Close an account, sign the person out and revoke their tokens."""
    from storage.records import people

    with administration(config) as operations:
        people.close(operations.store, login, operations.actor)
    typer.echo(f"Closed the account {login}.")


@tokens_app.command("list")
def list_tokens(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """List the tokens."""
    from storage.records import tokens

    with administration(config) as operations:
        found = tokens.listed(operations.store)
    if as_json:
        print_json(found)
    else:
        print_table(("token", "login", "for", "made"), found)


@tokens_app.command("add")
def add_token(
    login: Annotated[str, typer.Argument(help="The person that it acts as.")],
    label: Annotated[str, typer.Argument(help="What it is for.")],
    config: ConfigOption = None,
) -> None:
    """Print a new token. It cannot be read again."""
    from storage.records import tokens

    with administration(config) as operations:
        token = tokens.add(operations.store, login, label, operations.actor)
    typer.echo(token)


@tokens_app.command()
def revoke(
    number: Annotated[int, typer.Argument(help="The token's number in the list.")],
    config: ConfigOption = None,
) -> None:
    """Revoke a token."""
    from storage.records import tokens

    with administration(config) as operations:
        tokens.revoke(operations.store, number, operations.actor)
    typer.echo(f"Revoked token {number}.")


def _new_password() -> str:
    """Never an argument, which other users and the shell's history would see."""
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    # Some editors start a file with a byte order mark.
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
