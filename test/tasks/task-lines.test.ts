import { expect, test } from 'vitest';
import { taskLinesIn } from '../../src/cli/tasks/task-lines.js';

function blockersIn(...lines) {
  const text = lines.map((line) => JSON.stringify({ subject: 'Build', ...line })).join('\n');
  return taskLinesIn(text, 'plan.jsonl').map(({ blockedBy }) => blockedBy);
}

test("a number that is also some line's id is refused, with the way to write each", () => {
  const ambiguous =
    /line \d: the blocker 1 is ambiguous\. Write "0?1" in quotes.*"#1" for task 1 on the board/;
  expect(() => blockersIn({ id: '1' }, { id: '2', blockedBy: [1] })).toThrow(ambiguous);
  expect(() => blockersIn({ id: '01' }, { blockedBy: 1 })).toThrow(ambiguous);
  expect(() => blockersIn({ blockedBy: [1] }, { id: '1' })).toThrow(ambiguous);
});

test("a line's id and the board's task can each be named", () => {
  expect(blockersIn({ id: '1' }, { blockedBy: ['1', '#1', 2] })).toEqual([[], ['1', 1, 2]]);
  expect(blockersIn({ id: '#1' }, { blockedBy: ['#1'] })).toEqual([[], ['#1']]);
});
