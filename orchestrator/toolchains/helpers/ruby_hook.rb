# Loaded into every Ruby process of a test command. It makes the runner report each test.
module Council
  # Requiring json here could load another release than the bundle's.
  def self.record(fields)
    pairs = fields.map do |key, value|
      text = value.to_s.dup.force_encoding("UTF-8").scrub
      %("#{key}":"#{text.gsub(/["\\\x00-\x1f]/) { |mark| format('\u%04x', mark.ord) }}")
    end
    log = File.join(ENV.fetch("COUNCIL_REPORTS"), "#{Process.pid}.jsonl")
    File.open(log, "a") { |file| file.puts("{#{pairs.join(',')}}") }
  end

  # Tests may start a runner of their own. Only the first of a process is the suite's.
  def self.outermost?(runner)
    (@outermost ||= runner).equal?(runner)
  end

  module MinitestReporter
    def start
      Council.record(start: true) if Council.outermost?(self)
      super
    end

    def record(result)
      return super unless Council.outermost?(self)

      outcome = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
      # A spec's name starts with its place among the others, which a new one would move.
      name = "#{result.klass}::#{result.name.sub(/\Atest_\d{4}_/, '')}"
      detail = result.passed? ? "" : result
      Council.record(file: result.source_location[0], name: name, place: result.name,
                     outcome: outcome, detail: detail)
      super
    end

    def report
      Council.record(end: true) if Council.outermost?(self)
      super
    end
  end

  module RSpecReporter
    OUTCOMES = { passed: "passed", failed: "failed", pending: "skipped" }.freeze

    def start(*)
      Council.record(start: true) if Council.outermost?(self)
      super
    end

    def example_finished(example)
      return super unless Council.outermost?(self)

      result = example.execution_result
      name = example.full_description.sub(/example at \S+/, "").gsub(/0x\h+/, "")
      Council.record(file: example.metadata[:rerun_file_path], name: name, place: example.id,
                     outcome: OUTCOMES[result.status],
                     detail: result.exception || result.pending_message)
      super
    end

    def finish
      # A file that does not load, or a failing `before(:suite)`, is in no example's result.
      event = RSpec.world.non_example_failure ? :crash : :end
      Council.record(event => true) if Council.outermost?(self)
      super
    end
  end

  module TestUnitCase
    def run(result, **)
      known = result.faults.size
      super.tap do
        faults = result.faults.drop(known).grep_v(Test::Unit::Notification)
        idle = faults.all? { |it| it.is_a?(Test::Unit::Omission) || it.is_a?(Test::Unit::Pending) }
        Council.record(file: method(method_name).source_location[0],
                       name: "#{self.class}::#{local_name}", detail: faults.join("\n"),
                       outcome: faults.empty? ? "passed" : idle ? "skipped" : "failed")
      end
    end
  end

  module TestUnitMediator
    def run(*)
      Council.record(start: true)
      super.tap { Council.record(end: true) }
    end
  end

  HOOKS = {
    "Minitest::CompositeReporter" => MinitestReporter,
    "RSpec::Core::Reporter" => RSpecReporter,
    "Test::Unit::TestCase" => TestUnitCase,
    "Test::Unit::UI::TestRunnerMediator" => TestUnitMediator
  }.freeze
  name_of = Module.instance_method(:name)
  TracePoint.new(:end) do |point|
    hook = HOOKS[name_of.bind(point.self).call]
    point.self.prepend(hook) if hook
  end.enable
end
