"""Every toolchain. Images are stacked in this order."""

from orchestrator.toolchains.base import Toolchain
from orchestrator.toolchains.dotnet import DOTNET
from orchestrator.toolchains.elixir import ELIXIR
from orchestrator.toolchains.go import GO
from orchestrator.toolchains.jvm import JVM
from orchestrator.toolchains.node.toolchain import NODE
from orchestrator.toolchains.php import PHP
from orchestrator.toolchains.python.toolchain import PYTHON
from orchestrator.toolchains.ruby import RUBY
from orchestrator.toolchains.rust.toolchain import RUST

TOOLCHAINS: tuple[Toolchain, ...] = (PYTHON, NODE, RUST, GO, JVM, DOTNET, RUBY, PHP, ELIXIR)
