// Reads the colours and attributes that capture-pane prints, as far as they tell one part of a screen from another.

export interface StyledLine {
  plain: string;
  /** With blanks for faint text, which is how an empty input shows a suggestion. */
  solid: string;
  /** With blanks for grey text too. */
  bright: string;
  /** With blanks for text in the terminal's own colour. */
  coloured: string;
  /** Of the line's first cell. Empty for the terminal's own. */
  background: string;
  /** Where a cursor is that the program draws itself. */
  drawnCursor?: number;
}

interface Style {
  isFaint: boolean;
  isInverse: boolean;
  colour: string;
  background: string;
}

const PLAIN: Style = { isFaint: false, isInverse: false, colour: '', background: '' };
// eslint-disable-next-line no-control-regex -- these are the sequences that capture-pane prints
const PIECE = /\x1b\[([\d;:]*)m|\x1b\].*?\x1b\\|([^\x1b\x0e\x0f]+)/g;
const CODE = /[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+|^$/g;

function withCode(style: Style, code: string): Style {
  if (code === '' || code === '0') return PLAIN;
  if (code === '2' || code === '22') return { ...style, isFaint: code === '2' };
  if (code === '7' || code === '27') return { ...style, isInverse: code === '7' };
  if (/^[39]\d(;|$)/.test(code)) return { ...style, colour: code === '39' ? '' : code };
  if (/^(4|10)\d(;|$)/.test(code)) return { ...style, background: code === '49' ? '' : code };
  return style;
}

/** Only the middle greys, since the darker and the lighter ones are the text of some theme. */
function isGrey(colour: string): boolean {
  const level = Number(/^38;2;(\d+);\1;\1$/.exec(colour)?.[1]);
  return (level >= 96 && level <= 180) || /^38;5;(8|102|145|24[1-9])$/.test(colour);
}

export function decodeLines(captured: string[]): StyledLine[] {
  let style = PLAIN;
  return captured.map((source) => {
    const line: StyledLine = { plain: '', solid: '', bright: '', coloured: '', background: style.background };
    for (const [, codes, text] of source.matchAll(PIECE)) {
      for (const [code] of codes?.matchAll(CODE) ?? []) style = withCode(style, code);
      if (line.plain === '') line.background = style.background;
      if (text === undefined) continue;
      const isFaint = style.isFaint || style.colour === '90';
      const followsCursor = line.drawnCursor === line.plain.length - 1;
      // A drawn cursor sits on the suggestion's first letter.
      const add = (to: string, isBlank: boolean): string =>
        isBlank ? `${followsCursor ? `${to.slice(0, -1)} ` : to}${' '.repeat(text.length)}` : to + text;
      line.solid = add(line.solid, isFaint);
      line.bright = add(line.bright, isFaint || isGrey(style.colour));
      line.coloured += style.colour === '' ? ' '.repeat(text.length) : text;
      if (style.isInverse && text.length === 1) line.drawnCursor = line.plain.length;
      line.plain += text;
    }
    return line;
  });
}
