// The grades that an evaluation takes: their words and their keys.

const NAMED = new Map([
  [true, { words: "✓ right", label: "✓ Right", key: "y", tone: "right" }],
  [false, { words: "✗ wrong", label: "✗ Wrong", key: "n", tone: "wrong" }],
  ["A", { words: "A is better", label: "A is better", key: "a" }],
  ["tie", { words: "a tie", label: "Tie", key: "t" }],
  ["B", { words: "B is better", label: "B is better", key: "b" }],
]);
const MOST_BUTTONS = 11;

export const describe = (value) => NAMED.get(value) ?? { words: `${value}`, label: `${value}` };

/** Whether a rating is typed and then entered, since a digit cannot stand for each. 0 may be 10. */
export function isTyped({ kind, choices }) {
  return kind === "rating" && (choices[0] < 0 || choices.at(-1) > (choices[0] === 0 ? 9 : 10));
}

export function buttonsOf(sheet) {
  const keyOf = (rating) => (isTyped(sheet) ? undefined : `${rating % 10}`);
  const choices = sheet.choices.length > MOST_BUTTONS ? [] : sheet.choices;
  return choices.map((value) => ({ value, key: keyOf(value), ...describe(value) }));
}
