// An ESLint formatter that prints each finding on a line of its own, with its file.
module.exports = (results) =>
  results
    .flatMap(({ filePath, messages }) =>
      messages.map((m) => `${filePath}:${m.line || 0}: ${m.message} (${m.ruleId})`),
    )
    .join("\n");
