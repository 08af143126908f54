// roles.tsv has no header. Its columns: role, worktree name, worktree path, tmux session, display name, agent, mode.

/** The CR of a CRLF stays with its line, so that a rewrite keeps it. */
export const linesOf = (text: string): string[] => text.split(/\n|\r(?!\n)/);

/** Undefined for a line that is no role's row, such as a title or a comment. */
export function cellsOf(line: string): string[] | undefined {
  const cells = line
    .trim()
    .split('\t')
    .map((cell) => cell.trim());
  return !cells[0]?.startsWith('#') && /^[/.~]/.test(cells[2] ?? '') ? cells : undefined;
}

/** Names the first line that is neither a row, nor blank, nor a comment. A last line with no end may be half written. */
export function badLineIn(text: string): string | undefined {
  const index = linesOf(text)
    .slice(0, -1)
    .findIndex((line) => !/^(#|$)/.test(line.trim()) && !cellsOf(line));
  return index < 0
    ? undefined
    : `line ${index + 1} is not a role, a worktree's name and its absolute path, with tabs between them`;
}
