"""Each application on loopback, with generated content and a directory of its own."""

import glob
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Optional
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

from support.servers import Database, Redis, Server

HERE = Path(__file__).parent
WORDS = "river stone harbour winter market bridge valley engine letter garden island signal north copper field".split()


def prose(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, k=words)).capitalize() + "."


class Site(Server):
    """It writes access.log in its directory. `paths` are the pages that visitors ask for."""

    stop_signal = signal.SIGTERM
    paths: list[str]

    def __init__(self, redis: Redis, db: Database) -> None:
        super().__init__()
        self.redis, self.db = redis, db
        self.url = f"http://127.0.0.1:{self.port}"
        self.backend: Optional[Server] = None
        self.env: dict[str, str] = {}

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        super().stop()
        if self.backend is not None:
            self.backend.__exit__()

    def keep_log(self) -> Path:
        """A directory with the log as it is now, so that a warm-up learns nothing from later visits."""
        (self.directory / "logs").mkdir()
        return Path(shutil.copy(self.directory / "access.log", self.directory / "logs")).parent

    def run(self, *command: str) -> None:
        done = subprocess.run(command, cwd=self.directory, env={**os.environ, **self.env}, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode != 0:
            raise RuntimeError(done.stdout)

    def with_env(self, *command: str) -> list[str]:
        return ["env", "-C", str(self.directory), *(f"{name}={value}" for name, value in self.env.items()), *command]

    def new_backend(self) -> Server:
        self.backend = Server()
        self.backend.stop_signal = signal.SIGTERM
        return self.backend

    def start_nginx(self, locations: str) -> None:
        temporary = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.directory / "nginx.conf").write_text(
            f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {temporary} access_log access.log; "
            f"server {{ listen 127.0.0.1:{self.port}; {locations} }} }}")
        self.launch(["/usr/sbin/nginx", "-p", str(self.directory), "-c", "nginx.conf", "-e", "stderr"], self.accepts)


class MediaWiki(Site):
    """Articles with an infobox, links and a table, behind nginx and PHP-FPM."""

    HOME = "/usr/share/mediawiki"
    TITLES = [f"{WORDS[n % len(WORDS)].capitalize()}_{('(town)', 'café', 'and/or', 'road')[n % 4]}_{n}" for n in range(100)]
    paths = ["/wiki/" + title.replace("é", "%C3%A9") for title in TITLES]

    def article(self, chance: random.Random) -> str:
        return "\n".join([
            f"{{{{Infobox|name={prose(chance, 2)}|size={chance.randrange(10**6)}}}}}",
            *(f"== {prose(chance, 2)} ==\n" + " ".join(
                f"{prose(chance, 20)} [[{chance.choice(self.TITLES)}]] {{{{Source|{prose(chance, 4)}}}}}" for _ in range(5))
              for _ in range(6)),
            '{| class="wikitable"', *(f"|-\n| {prose(chance, 2)} || {row}" for row in range(15)), "|}"])

    def maintain(self, script: str, *arguments: str) -> None:
        self.run("php", f"{self.HOME}/maintenance/{script}.php", *arguments)

    def start(self) -> None:
        postgres, settings = urlsplit(self.db.url), self.directory / "LocalSettings.php"
        self.env = {"MW_CONFIG_FILE": str(settings)}
        self.maintain("install", "--dbtype=postgres", "--dbserver=127.0.0.1", f"--dbport={postgres.port}",
                      f"--dbname={postgres.path[1:]}", "--dbuser=postgres", "--dbpass=unused", f"--server={self.url}",
                      "--scriptpath=", f"--confpath={self.directory}", "--skins=Vector", f"--pass={os.urandom(12).hex()}",
                      "Wiki", "Admin")
        with open(settings, "a") as file:
            file.write(f"""
                $wgObjectCaches['redis'] = ['class' => 'RedisBagOStuff', 'servers' => ['127.0.0.1:{self.redis.port}']];
                $wgMainCacheType = $wgParserCacheType = $wgMessageCacheType = 'redis';
                $wgArticlePath = '/wiki/$1';
                $wgCacheDirectory = '{self.directory}/cache';
                $wgJobRunRate = 0;
                """)
        chance = random.Random(1)
        pages = {"Template:Infobox": '{| class="infobox"\n! {{{name}}}\n|-\n| {{formatnum:{{{size}}}}}\n|}',
                 "Template:Source": "<sup>''{{{1}}}''</sup>", **{title: self.article(chance) for title in self.TITLES}}
        (self.directory / "dump.xml").write_text(
            '<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11">' + "".join(
                f"<page><title>{title}</title><revision><timestamp>2020-01-01T00:00:00Z</timestamp><contributor>"
                f"<ip>127.0.0.1</ip></contributor><text>{escape(text)}</text></revision></page>"
                for title, text in pages.items()) + "</mediawiki>", encoding="utf-8")
        self.maintain("importDump", "--no-updates", "dump.xml")
        self.maintain("generateSitemap", f"--fspath={self.directory}/sitemap", "--urlpath=/sitemap/", "--identifier=wiki",
                      f"--server={self.url}")
        php = self.new_backend()
        (php.directory / "fpm.conf").write_text(
            f"[global]\nerror_log = {php.directory}/log\n[wiki]\nlisten = 127.0.0.1:{php.port}\npm = static\n"
            f"pm.max_children = 4\nenv[MW_CONFIG_FILE] = {settings}\n")
        php.launch([max(glob.glob("/usr/sbin/php-fpm*")), "--nodaemonize", "--allow-to-run-as-root", "-y",
                    f"{php.directory}/fpm.conf"], php.accepts)
        self.start_nginx(f"location /sitemap/ {{ root {self.directory}; }} location /wiki/ {{ "
                         f"include /etc/nginx/fastcgi_params; fastcgi_param SCRIPT_FILENAME {self.HOME}/index.php; "
                         f"fastcgi_param HTTP_HOST $http_host; fastcgi_pass 127.0.0.1:{php.port}; }}")


class Redmine(Site):
    """A public project's issues and wiki, behind nginx and Puma. It runs from a copy, to have its own configuration."""

    paths = [*(f"/issues/{n}" for n in range(1, 51)), *(f"/projects/atlas/wiki/Page_{n}" for n in range(1, 51))]

    def start(self) -> None:
        shutil.copytree("/usr/share/redmine", self.directory, dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("instances", "Gemfile.lock", "database.yml"),
                        ignore_dangling_symlinks=True)
        instance = self.directory / "instances/default"
        for folder in ("config", "log", "tmp"):
            (instance / folder).mkdir(parents=True)
        (instance / "config/database.yml").write_text(f"production: {{adapter: postgresql, url: '{self.db.url}'}}\n")
        (instance / "config/secret_key.txt").write_text(os.urandom(16).hex())
        (self.directory / "Gemfile.local").write_text(
            "%w[pg puma redis].each { |name| gem name unless dependencies.any? { |known| known.name == name } }\n")
        (self.directory / "config/additional_environment.rb").write_text(
            f"config.cache_store = :redis_cache_store, {{url: '{self.redis.url}', namespace: 'redmine', expires_in: 1.day}}\n")
        self.env = {"RAILS_ENV": "production", "SCHEMA": "/dev/null"}
        self.run("bundle", "install", "--local", "--quiet")
        self.run("bundle", "exec", "rake", "db:migrate")
        self.run("bundle", "exec", "ruby", "-r./config/environment", str(HERE / "redmine_content.rb"))
        puma = self.new_backend()
        puma.launch(self.with_env("bundle", "exec", "puma", "--threads", "4:4", "--bind", f"tcp://127.0.0.1:{puma.port}"),
                    puma.accepts)
        self.start_nginx(f"location / {{ proxy_set_header Host $http_host; proxy_pass http://127.0.0.1:{puma.port}; }}")


class Django(Site):
    """django_site.py under Gunicorn."""

    paths = [*(f"/products/{n}/" for n in range(1, 91)), *(f"/categories/{n}/" for n in range(1, 11))]

    def start(self) -> None:
        self.db("""
            CREATE TABLE category AS SELECT n AS id, 'Category ' || n AS name FROM generate_series(1, 10) n;
            CREATE TABLE product AS SELECT n AS id, 'Product ' || n AS name, n % 10 + 1 AS category_id
                FROM generate_series(1, 90) n;
            CREATE TABLE review AS SELECT n AS id, n % 90 + 1 AS product_id, repeat(md5(n::text) || ' ', 8) AS text
                FROM generate_series(1, 1800) n;
            CREATE INDEX ON review (product_id)""")
        self.env = {"REDIS_URL": self.redis.url, "DATABASE_URL": self.db.url, "PYTHONPATH": str(HERE.parent)}
        self.launch(self.with_env(sys.executable, "-m", "gunicorn", "--bind", f"127.0.0.1:{self.port}", "--workers", "2",
                                  "--preload", "--access-logfile", "access.log", "applications.django_site:application"),
                    self.accepts)
