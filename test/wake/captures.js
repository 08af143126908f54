import { readFileSync } from 'node:fs';

/** What `capture-pane -e` printed. A first line such as `2 27 1 node` has the cursor, and whether it is shown. */
export function readCapture(path) {
  const lines = readFileSync(path, 'utf8').split('\n');
  const [header, x = 0, y = 0, flag] = /^(\d+) (\d+) ([01]) /.exec(lines[0]) ?? [];
  return {
    lines: lines.slice(header ? 1 : 0),
    cursor: { x: Number(x), y: Number(y), isShown: flag === '1' },
  };
}

export const verdictOf = ({ shows, isInputEmpty }) => shows ?? (isInputEmpty ? 'idle' : 'typed');
