"""Giving a program its arguments, and stopping it as soon as it has accepted them."""

import runpy
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from unittest.mock import patch

from cyclopts import App

from serving.cli import main


class Parsed(BaseException):
    pass


def command_accepts(arguments: list[str]) -> bool:
    return _accepts(lambda: main(arguments))


def module_accepts(module: str, arguments: list[str]) -> bool:
    with patch.object(sys, "argv", [module, *arguments]):
        return _accepts(lambda: runpy.run_module(module, run_name="__main__"))


def _accepts(program: Callable[[], object]) -> bool:
    with _stopping(App), _stopping(ArgumentParser):
        try:
            program()
        except Parsed:
            return True
        except SystemExit:
            pass
    return False


def _stopping(parser: type):
    parse = parser.parse_args

    def parse_and_stop(*arguments, **keywords):
        parse(*arguments, **keywords)
        raise Parsed

    return patch.object(parser, "parse_args", parse_and_stop)
