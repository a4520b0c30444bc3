"""Containers without Docker: a machine that has been through the Dockerfile's own steps."""

import json
import re
import shutil

from machines import BINARY, DEPLOY, REPOSITORY


def image_steps():
    text = (DEPLOY / "docker/Dockerfile").read_text().replace("\\\n", " ")
    (stage,) = re.findall(r"^FROM \S+ AS broker\n(.*?)^FROM ", text, re.MULTILINE | re.DOTALL)
    return re.findall(r"^([A-Z]+) (.*)", stage, re.MULTILINE)


class Container:
    def __init__(self, site, host_name="broker", dns_name=None):
        self.machine = site.add(host_name, dns_name)
        # As in the base image, user 1000 is free.
        self.machine.run("sh", "-c", "cd /etc && sed -i '/^root:/!d' passwd group && rm -f shadow gshadow")
        for instruction, text in image_steps():
            self._apply(instruction, text)

    def _apply(self, instruction, text):
        match instruction, text.split():
            case ("RUN", ["apt-get", *_]) | ("EXPOSE", _):
                # The programs are borrowed, and every port is open.
                pass
            case "RUN", _:
                self.machine.run("sh", "-c", text)
            case "COPY", [*options, source, target]:
                self.machine.path(target).parent.mkdir(parents=True, exist_ok=True)
                self.machine.run("rm", "-f", target)
                shutil.copy(BINARY if options == ["--from=build"] else REPOSITORY / source, self.machine.path(target))
            case "USER", [user]:
                self.user = user
            case "VOLUME", _:
                assert all(self.machine.path(volume).is_dir() for volume in json.loads(text))
            case "CMD", _:
                self.command = json.loads(text)
            case _:
                raise AssertionError(f"teach this test the instruction {instruction} {text}")

    def start(self, variables=None, command=None):
        self.process = self.machine.start(*command or self.command, user=self.user, variables=variables)
        return self.process

    def has_data_in(self, folder):
        return (self.machine.path(folder) / "identity").exists()
