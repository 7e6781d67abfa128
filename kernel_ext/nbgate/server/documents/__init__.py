"""The routes that are about a notebook's file: lint, the verdict on its record, and new files."""

from nbgate.server.documents import findings, new_files, verdict
from nbgate.server.documents.arguments import Nothing
from nbgate.server.handler import Route

ROUTES = {
    "file/lint": Route(findings.lint, Nothing),
    "file/verdict": Route(verdict.banner, Nothing),
    "file/keep": Route(new_files.keep, Nothing),
    "file/run-copy": Route(new_files.fresh_copy, Nothing),
    "file/library": Route(new_files.choices, Nothing),
    "file/new": Route(new_files.new_runbook, new_files.NewRunbook),
}
