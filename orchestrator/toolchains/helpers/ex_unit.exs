defmodule Council.Formatter do
  @moduledoc "Writes a line of JSON for each test. Older releases of Elixir have no JSON module."
  use GenServer

  # Each application of an umbrella project gets a log, so that the end of one is not that of all.
  def init(_options) do
    name = "mix-#{System.unique_integer([:positive])}.jsonl"
    {:noreply, log} = record(Path.join(System.get_env("COUNCIL_REPORTS"), name), start: "yes")
    {:ok, log}
  end

  def handle_cast({:test_finished, test}, log) do
    {outcome, detail} = outcome(test)
    doctest = if test.tags[:test_type] == :doctest, do: "yes", else: ""
    fields = [file: test.tags.file, name: name(test), outcome: outcome, detail: detail]
    record(log, [doctest: doctest, place: "#{test.module} #{test.name}"] ++ fields)
  end

  def handle_cast({:suite_finished, _times}, log), do: record(log, end: "yes")
  def handle_cast(_event, log), do: {:noreply, log}

  # Doctests are numbered through the module, which a new one would move, so the number is left out.
  defp name(%{tags: %{test_type: :doctest}, name: name}) do
    case Regex.run(~r{^doctest (?:module (\S+)|(\S+)/\d)}, to_string(name)) do
      [_, module] -> "doctest #{module}.moduledoc"
      [_, _, function] -> "doctest #{function}"
      nil -> name
    end
  end

  defp name(test), do: test.name

  defp outcome(%{state: nil}), do: {"passed", ""}
  defp outcome(%{state: {:invalid, _module}}), do: {"error", "setup_all failed"}

  defp outcome(%{state: {:failed, failures}} = test),
    do: {"failed", ExUnit.Formatter.format_test_failure(test, failures, 1, 100, &plain/2)}

  defp outcome(%{state: {_skipped, reason}}), do: {"skipped", reason}

  defp plain(:diff_enabled?, _), do: false
  defp plain(_kind, text), do: text

  defp record(log, fields) do
    pairs = Enum.map_join(fields, ",", fn {key, value} -> ~s("#{key}":"#{escape(value)}") end)
    File.write!(log, "{#{pairs}}\n", [:append])
    {:noreply, log}
  end

  defp escape(value) do
    for <<byte <- to_string(value)>>, into: "" do
      if byte < 32 or byte in [?", ?\\], do: "\\u00" <> Base.encode16(<<byte>>), else: <<byte>>
    end
  end
end
