"""A node with its console, and a program or a browser that is signed in to it."""

from contextlib import contextmanager
from dataclasses import dataclass

import requests
from playwright.sync_api import sync_playwright

from dicom_node.console import running_console
from dicom_node.console.links import sign_in_link
from dicom_node.console.secret import read_secret
from dicom_node.service.node import Node
from harness.node import running_node
from harness.ohif import CHROMIUM_FLAGS
from harness.pacs import wait_until
from harness.programs import program
from storage.records import people

ANY_PORT = {"enabled": True, "port": 0}
PASSWORD = "a left main, twice"


class Client(requests.Session):
    def __init__(self, address, secret=None, certificate=True):
        super().__init__()
        self.address, self.trust_env, self.verify = address, False, certificate
        if secret:
            self.headers["Authorization"] = f"Bearer {secret}"

    def request(self, method, path, **options):
        options |= {"timeout": 60, "allow_redirects": False}
        return super().request(method, self.address + path, **options)

    def finished(self, job_id):
        """The job's detail, once it has a result."""

        def detail():
            found = self.get(f"/api/jobs/{job_id}").json()
            return found["job"]["finished_at"] and found

        return wait_until(detail)

    def upload(self, path):
        return self.finished(self.post("/api/uploads", data=path.read_bytes()).json()["job_id"])


@dataclass(frozen=True)
class Site:
    node: Node
    address: str
    secret: str
    api: Client

    @property
    def link(self):
        """A new one each time."""
        return sign_in_link(self.node.config.data_dir)


def sign_in_as(site, login="jdoe", name="Jane Doe", role="reader", page=None):
    """Makes the account if it is new, and gives a client that is signed in as it.

    A browser's `page` is signed in too, in the same session.
    """
    if not people.find(site.node.store, login):
        people.add(site.node.store, people.Person(login, name, role), PASSWORD, "harness")
    client = Client(site.address)
    client.headers["Origin"] = site.address
    client.post("/api/session", json={"login": login, "password": PASSWORD}).raise_for_status()
    if page:
        for key, value in client.cookies.items():
            cookie = {"name": key, "value": value, "url": site.address, "httpOnly": True}
            page.context.add_cookies([cookie])
    return client


@contextmanager
def running_site(folder=None, console=None, **settings):
    settings["console"] = ANY_PORT | (console or {})
    with running_node(folder, **settings) as node, running_console(node) as link:
        address, secret = link.partition("/sign-in#")[0], read_secret(node.config.data_dir)
        with Client(address, secret) as api:
            yield Site(node, address, secret, api)


@contextmanager
def chromium(without=None):
    """`without` lists switches of Playwright's own to leave out."""
    flags = [flag for flag in CHROMIUM_FLAGS if "swiftshader" not in flag]
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program("chromium"), args=flags, ignore_default_args=without
        )


def on_picture(page, point):
    """Where on the screen a run's page shows this point of the source image."""
    place = "([x, y]) => new DOMPoint(x, y).matrixTransform(image.getScreenCTM()).toJSON()"
    at = page.evaluate(place, list(point))
    return at["x"], at["y"]
