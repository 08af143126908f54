// A row is `{measure, ours, unit}`, with `beside` and `theirs` if it is a comparison, and a target
// `atMost` or `atLeast` for the ratio, or else for the figure itself. One with `skipped` says why.

const shown = (number) => number.toLocaleString('en', { maximumSignificantDigits: 3 });
const judged = ({ ours, theirs }) => (theirs === undefined ? ours : ours / theirs);

export const isMissed = (row) => !row.skipped && (judged(row) > row.atMost || judged(row) < row.atLeast);

function cellsOf(row) {
  const { measure, ours, theirs, beside, unit, atMost, atLeast, skipped } = row;
  if (skipped) return [measure, '', `not measured: ${skipped}`, '', ''];
  const comparison = theirs === undefined ? ['', ''] : [`${beside}: ${shown(theirs)}`, shown(judged(row))];
  const bound = atMost ?? atLeast;
  const target = bound && `${atMost ? 'at most' : 'at least'} ${shown(bound)}`;
  const verdict = target ? `${target}: ${isMissed(row) ? 'MISSED' : 'met'}` : '';
  return [measure, `${shown(ours)} ${unit}`, ...comparison, verdict];
}

export function tableOf(rows) {
  const lines = [['Measure', 'Postrider', 'Beside', 'Ratio', 'Target'], ...rows.map(cellsOf)];
  const widths = lines[0].map((_, column) => Math.max(...lines.map((cells) => cells[column].length)));
  lines.splice(
    1,
    0,
    widths.map((width) => '-'.repeat(width)),
  );
  return lines
    .map((cells) => `| ${cells.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |`)
    .join('\n');
}
