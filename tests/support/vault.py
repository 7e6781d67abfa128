"""A Vault dev server that issues logins for a PostgreSQL server which checks their passwords."""

import contextlib
import json
import os
import subprocess

import psycopg

from support.servers import free_ports, output, serving
from support.team import Postgres
from support.world import program

ROOT_TOKEN = "root-token-of-the-test"
_LOGINS = "host all nbgate 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"


class Vault:
    def __init__(self, folder, port, postgres):
        self.postgres = postgres
        self.database = f"postgresql://127.0.0.1:{postgres.port}/postgres"
        self.address = f"http://127.0.0.1:{port}"
        self._folder = folder
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("VAULT_")}
        self._env = inherited | {"VAULT_ADDR": self.address, "VAULT_TOKEN": ROOT_TOKEN, "HOME": str(folder)}

    def ready(self):
        return subprocess.run(["vault", "secrets", "list"], env=self._env, capture_output=True).returncode == 0

    def shell(self, script):
        """Run commands as Vault's administrator."""
        return output("bash", "-euc", script, env=self._env)

    def sql(self, statement):
        """Run statements as the database's administrator, and return the first column."""
        with psycopg.connect(self.database, user="nbgate", autocommit=True) as db:
            cursor = db.execute(statement)
            return [row[0] for row in cursor] if cursor.description else None

    def connect_to_postgres(self):
        self.sql("CREATE ROLE vault LOGIN CREATEROLE PASSWORD 'of-vault' IN ROLE pg_signal_backend")
        self.shell(f"""
            vault audit enable file file_path={self._folder}/audit.log
            vault audit enable -path=raw file file_path={self._folder}/raw.log log_raw=true
            vault secrets enable database
            vault write database/config/shop plugin_name=postgresql-database-plugin allowed_roles='*' \\
                connection_url='{self.database.replace("//", "//{{username}}:{{password}}@")}?sslmode=disable' \\
                username=vault password=of-vault
        """)

    def issued(self, role="", log="audit"):
        """The entries in which Vault gave out a login. The log "raw" has their passwords in clear."""
        entries = map(json.loads, (self._folder / f"{log}.log").read_text().splitlines())
        given = [one for one in entries if one.get("response", {}).get("secret")]
        return [one for one in given if one["request"]["path"].endswith(role)]

    def logins(self, group):
        """The roles that Vault has made in this group, and has not dropped."""
        return self.sql(
            f"SELECT rolname FROM pg_roles WHERE starts_with(rolname, 'v-') AND pg_has_role(oid, '{group}', 'MEMBER')"
        )


@contextlib.contextmanager
def running(folder):
    program("vault")
    program("jq")
    (port,) = free_ports(1)
    options = (f"-dev-listen-address=127.0.0.1:{port}", f"-dev-root-token-id={ROOT_TOKEN}", "-dev-no-store-token")
    with contextlib.closing(Postgres()) as postgres:
        (postgres.folder / "data/pg_hba.conf").write_text(_LOGINS)
        postgres.call("pg_ctl", "reload")
        vault = Vault(folder, port, postgres)
        with serving(folder, "vault", "server", "-dev", *options, ready=vault.ready, env={"HOME": str(folder)}):
            vault.connect_to_postgres()
            yield vault
