"""The shell script that installs a service. Pure."""

import shlex

from orchestrator.environments.services.places import folder_of
from orchestrator.environments.services.service import EXTENSIONS, KINDS, Service
from orchestrator.environments.services.start_scripts import MYSQL_OPTIONS, ONLY_MYSQL, TIME_ZONES


def install_script(service: Service) -> str:
    """Also makes the empty data that each start copies."""
    folder, version = folder_of(service), service.offered_version
    packages = [f"{KINDS[service.kind].package}={version}", "socat"]
    packages += [EXTENSIONS[name] for name in service.extensions]
    packages += {
        "postgresql": ["tzdata"],  # some builds need it, and do not say so
        "mysql": [f"mysql-client={version}"],
        "mongodb": ["pymongo<4.14"],  # later ones refuse the oldest servers
        "opensearch": ["openjdk=21"],  # later ones lack the security manager of OpenSearch 2
    }.get(service.kind, [])
    empty_data = {
        "postgresql": "initdb -D $DATA -U postgres -A trust -E UTF8 --locale=en_US.UTF-8 --no-sync",
        "mysql": f"(echo 'USE mysql;'; mysql_tzinfo_to_sql {TIME_ZONES} 2>/dev/null) >/tmp/zones\n"
        f"mysqld --no-defaults --initialize-insecure --init-file=/tmp/zones "
        f"{MYSQL_OPTIONS} {ONLY_MYSQL}",
        "opensearch": f"mkdir -p {folder}/programs/libexec/opensearch/{{plugins,extensions}}",
    }
    return "\n".join(
        (
            shlex.join(["conda-forge-install", f"{folder}/programs", *packages]),
            f"export PATH={folder}/programs/bin:$PATH DATA={folder}/data",
            empty_data.get(service.kind, ":"),
            f"mkdir -p $DATA && chmod -R a+rX {folder}/*",
            # Tests may call these. The rest, such as a Python, must not take the project's place.
            f"mkdir {folder}/bin && cd {folder}/programs/bin",
            "for name in *; do case $name in psql|pg_*|pgbench|postgres|initdb|create[du]*|drop*"
            f"|mysql*|redis-*|valkey-*|mongo*) ln -s $PWD/$name {folder}/bin/;; esac; done",
        )
    )
