"""Which package supplies what an error names. Only these are ever added, or one that the project
itself declares: a name taken from an error could belong to anyone in a public registry."""

from collections.abc import Mapping


def _table(text: str) -> Mapping[str, str]:
    """Each word is `name=package`, or one word for both."""
    return {word.split("=", 1)[0]: word.split("=", 1)[-1] for word in text.split()}


PYTHON_MODULES = _table("""
    mock freezegun responses hypothesis parameterized faker httpx pytz tzdata coverage respx
    testfixtures pretend flaky trustme syrupy moto fakeredis mongomock webtest pyfakefs greenlet
    aiosqlite setuptools typing_extensions=typing-extensions pkg_resources=setuptools<81
    distutils=setuptools factory=factory-boy vcr=vcrpy time_machine=time-machine
    requests_mock=requests-mock model_bakery=model-bakery dirty_equals=dirty-equals
    pytest_asyncio=pytest-asyncio pytest_mock=pytest-mock pytest_django=pytest-django
    pytest_httpx=pytest-httpx pytest_httpbin=pytest-httpbin pytest_cov=pytest-cov
    psycopg2=psycopg2-binary psycopg=psycopg[binary] MySQLdb=mysqlclient
    dotenv=python-dotenv yaml=pyyaml
    email_validator=email-validator multipart=python-multipart cryptography packaging django
""")
OTHER_MODULE_NAMES = _table("""
    PIL=pillow bs4=beautifulsoup4 cv2=opencv-python sklearn=scikit-learn dateutil=python-dateutil
    jwt=pyjwt OpenSSL=pyopenssl Crypto=pycryptodome attr=attrs git=gitpython bson=pymongo
    rest_framework=djangorestframework corsheaders=django-cors-headers memcache=python-memcached
    environ=django-environ decouple=python-decouple jose=python-jose magic=python-magic
    socks=pysocks zmq=pyzmq serial=pyserial dns=dnspython nacl=pynacl ruamel=ruamel-yaml
""")
"""For packages that the project declares, where the module has another name."""
PYTEST_FIXTURES = _table("""
    mocker=pytest-mock benchmark=pytest-benchmark requests_mock=requests-mock fs=pyfakefs
    httpx_mock=pytest-httpx httpbin=pytest-httpbin httpserver=pytest-httpserver
    freezer=pytest-freezer aiohttp_client=pytest-aiohttp subtests=pytest-subtests
    snapshot=syrupy respx_mock=respx faker=faker time_machine=time-machine
    django_user_model=pytest-django admin_client=pytest-django rf=pytest-django
""")
PYTEST_TOO_NEW = {
    "unknown configuration type pathlist": "7",
    "node-construction-changed-to-node-from-parent": "5.4",
    "'FixtureDef' object has no attribute 'unittest'": "8.2",
    "object has no attribute 'runTest'": "8.2",
    "'Package' object has no attribute 'obj'": "8",
}
"""The first release on which an old plugin or base class of tests gives that error."""
TOO_LARGE = ("torch", "tensorflow", "jax", "pyspark", "ray", "transformers", "vllm", "nvidia")
"""Gigabytes, which nobody expects a repair to download."""

LIBRARIES = _table("""
    libpq=libpq5 libmagic=libmagic1 libGL=libgl1 libEGL=libegl1 libglib-2.0=libglib2.0-0
    libgthread-2.0=libglib2.0-0 libgobject-2.0=libpangoft2-1.0-0 libpango-1.0=libpangoft2-1.0-0
    libpangoft2-1.0=libpangoft2-1.0-0 libcairo=libcairo2 libmariadb=libmariadb3 libzbar=libzbar0
    libmysqlclient=libmariadb3 libodbc=unixodbc libsndfile=libsndfile1 libgomp=libgomp1
    libvips=libvips42 libgdal=gdal-bin libgeos_c=libgeos-c1v5 libxmlsec1=libxmlsec1-openssl
    libsodium=libsodium23 libsnappy=libsnappy1v5 libenchant-2=libenchant-2-2 libyaml-0=libyaml-0-2
    libfontconfig=libfontconfig1 libxkbcommon=libxkbcommon0 libdbus-1=libdbus-1-3
    libMagickWand=libmagickwand-dev libportaudio=libportaudio2 libtk8.6=python3-tk
    mod_spatialite=libsqlite3-mod-spatialite libusb-1.0=libusb-1.0-0
""")
LIBRARY_MESSAGES = {
    "no pq wrapper available": "libpq",
    "libpq library not found": "libpq",
    "failed to find libmagic": "libmagic",
    'no library called "cairo': "libcairo",
    "Could not find the GDAL library": "libgdal",
    "Could not find the GEOS library": "libgeos_c",
    "Unable to find zbar shared library": "libzbar",
    "MagickWand shared library not found": "libMagickWand",
    "The 'enchant' C library was not found": "libenchant-2",
    "Unable to locate libsodium": "libsodium",
    "PortAudio library not found": "libportaudio",
    "Unable to load the SpatiaLite library": "mod_spatialite",
    "No module named 'tkinter'": "libtk8.6",
}
"""Of Python packages that look for their library themselves."""
LAST_PYTHON = {
    r"module 'time' has no attribute 'clock'|name '(escape|parse_qsl?)' from 'cgi'": "3.7",
    r"cannot import name '\w+' from 'collections' |module 'collections' has no attribute": "3.9",
    r"cannot import name 'gcd' from 'fractions'|'HTMLParser' object has no attribute 'une": "3.8",
    r"\b(getargspec|formatargspec)\b|module 'asyncio' has no attribute 'coroutine'": "3.10",
    r"No module named '(imp|asyncore|smtpd)'|has no attribute '(ImpImporter|wrap_socket)'": "3.11",
    r"No module named '(cgi|crypt|imghdr|pipes|telnetlib|audioop|lib2to3)'": "3.12",
}
"""By the error that old code gives on a later one."""
FIRST_PYTHON = {
    r"import name '((Literal|Protocol|TypedDict)' from 'typing|cached_property)'": "3.8",
    r"No module named 'importlib\.metadata'|:=.*\n.*\n.*SyntaxError": "3.8",
    r"No module named 'zoneinfo'|'type' object is not subscriptable": "3.9",
    r"'str' object has no attribute 'remove(pre|suf)fix'": "3.9",
    r"No module named 'tomllib'|TypeError: unsupported operand type\(s\) for \|: 'type'": "3.11",
    r"cannot import name '(UTC' from 'datetime|StrEnum' from 'enum|Self' from 'typing)'": "3.11",
    r"SyntaxError: f-string(: unmatched '[(\[]'| expression part cannot include a back)": "3.12",
    r"(?m)^(E +| +)(type \w+ =|(async def|def|class) \w+\[).*\n.*\n.*SyntaxError": "3.12",
    r"cannot import name '(override' from 'typing|batched' from 'itertools)'": "3.12",
    r"cannot import name '((ReadOnly|TypeIs)' from 'typing|deprecated' from 'warnings)'": "3.13",
}
"""By the error that new code gives on an earlier one."""
LAST_PYTHON_TO_BUILD = {
    "longintrepr.h": "3.10",
    "invalid mode: 'U'": "3.10",
    "invalid mode: 'rU'": "3.10",
}
"""By what the compiler says of an old extension module, or Python of an old setup.py."""
LAST_RELEASES = {
    r"'anyio' has no attribute 'start_blocking_portal'": "anyio<4",
    r"Client.__init__\(\) got an unexpected keyword argument '(app|proxies)'": "httpx<0.28",
    r"name 'url_quote' from 'werkzeug|'werkzeug' has no attribute '__version__'": "werkzeug<3",
    r"name 'url_(en|de)code' from 'werkzeug\.urls": "werkzeug<3",
    r"name 'safe_str_cmp' from 'werkzeug": "werkzeug<2.1",
    r"name '(FileStorage|cached_property|secure_filename)' from 'werkzeug'": "werkzeug<1",
    r"attrib\(\) got an unexpected keyword argument 'convert'": "attrs<19.2",
    r"name 'soft_unicode' from 'markupsafe'": "markupsafe<2.1",
    r"name '(escape|Markup|contextfunction)' from 'jinja2'": "jinja2<3.1",
    r"name 'json' from 'itsdangerous'": "itsdangerous<2.1",
    r"name '(_app_ctx_stack|_request_ctx_stack|Markup)' from 'flask'": "flask<2.3",
    r"password cannot be longer than 72 bytes": "bcrypt<5",
    r"'sqlalchemy' has no attribute '__all__'": "sqlalchemy<2",
    r"numpy\.dtype size changed|was removed in the NumPy 2\.0 release": "numpy<2",
    r"No module named 'urllib3\.(contrib\.appengine|packages\.six)": "urllib3<2",
    r"name 'Celery' from 'celery'|'EntryPoints' object has no attribute": "importlib-metadata<5",
    r"(?m)^(E +)?\w+Warning: pkg_resources is deprecated as an API": "setuptools<67.5",
    r"'marshmallow' has no attribute '__version_info__'": "marshmallow<4",
}
"""By the error that a pinned package gives with a later release of one that it needs."""
BUILD_NEEDS = {
    r"pg_config|libpq-fe\.h|-lpq\b": "libpq-dev",
    r"mysql_config|MYSQLCLIENT_CFLAGS|mariadb_config|mysql\.h": "libmariadb-dev-compat",
    r"lber\.h|ldap\.h": "libldap2-dev",
    r"sasl\.h": "libsasl2-dev",
    r"ffi\.h": "libffi-dev",
    r"openssl/\w+\.h|directory of OpenSSL installation|`openssl` required by": "libssl-dev",
    r"libxml2 and libxslt|libxml/\w+\.h": "libxslt1-dev",
    r"xmlsec1": "libxmlsec1-dev",
    r"jpeglib\.h|could not be found for jpeg": "libjpeg-dev",
    r"zlib\.h|could not be found for zlib": "zlib1g-dev",
    r"\bbzlib\.h|libbzip2 development": "libbz2-dev",
    r"\blzma\.h|liblzma development": "liblzma-dev",
    r"curl-config|curl/curl\.h": "libcurl4-openssl-dev",
    r"krb5-config|gssapi\.h": "libkrb5-dev",
    r'Dependency (lookup for )?"?cairo|cairo\.h': "libcairo2-dev",
    r"libmemcached/": "libmemcached-dev",
    r"graphviz/cgraph\.h": "libgraphviz-dev",
    r"sqlite3\.h|-lsqlite3\b": "libsqlite3-dev",
    r"\bsql\.h": "unixodbc-dev",
    r"\byaml\.h": "libyaml-dev",
    r"icu-config|ICU_VERSION": "libicu-dev",
    r"chromaprint\.h": "libchromaprint-dev",
    r"gdal-config": "libgdal-dev",
    r"pcre2?\.h": "libpcre3-dev",
    r"Could not find `protoc`": "protobuf-compiler",
    r"Unable to find libclang": "libclang-dev",
    r"is `cmake` not installed|CMake must be installed": "cmake",
}
"""By what a compiler or a build script says."""
PROGRAMS = _table("""
    curl wget jq zip unzip bzip2 rsync less file make gcc cmake ffmpeg pandoc sqlite3 openssl bc
    zsh fish tmux patch lsof ffprobe=ffmpeg dot=graphviz msgfmt=gettext xgettext=gettext
    envsubst=gettext-base gpg=gnupg ssh=openssh-client ssh-keygen=openssh-client hg=mercurial
    svn=subversion pdftotext=poppler-utils pdfinfo=poppler-utils convert=imagemagick man=man-db
    gs=ghostscript tesseract=tesseract-ocr xz=xz-utils xmllint=libxml2-utils ip=iproute2
    nc=netcat-openbsd git-lfs protoc=protobuf-compiler psql=postgresql-client ex=vim vi=vim
    node=nodejs python=python-is-python3 exiftool=libimage-exiftool-perl
    qpdf pdftoppm=poppler-utils identify=imagemagick rsvg-convert=librsvg2-bin sox mediainfo
    7z=p7zip-full zstd lz4 pigz xsltproc xmlsec1 ogr2ogr=gdal-bin ogrinfo=gdal-bin shp2pgsql=postgis
    git-annex poppler=poppler-utils wkhtmltopdf sambamba samtools bcftools bedtools seqkit tabix
    bgzip=tabix
""")
SERVICE_PROGRAMS = _table("""
    pg_ctl=postgresql initdb=postgresql postgres=postgresql pg_config=postgresql
    pg_dump=postgresql createdb=postgresql redis-server=redis redis-cli=redis mongod=mongodb
    valkey-server=valkey mysqld=mysql memcached
""")
DEBIAN_SERVERS = _table("postgresql redis=redis-server")
"""By service, for tests that start a server of their own from a fixed path."""
STEPS = {
    "Missing staticfiles manifest entry": (
        "Django's static files have not been collected.",
        "python {manage} collectstatic --noinput",
    ),
    "No translation file found for domain": (
        "The translations have not been compiled.",
        "git ls-files -z '*.po' | xargs -0rn1 sh -c 'msgfmt -o \"./${{0%.po}}.mo\" \"./$0\"'",
    ),
}
"""By what an error says: its cause, and the command that prepares a container."""
