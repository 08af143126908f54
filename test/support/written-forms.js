const utf16 = (text) => Buffer.from(`\uFEFF${text}`, 'utf16le');
const crlf = (text) => text.replaceAll('\n', '\r\n');

/** Ways in which an editor or a shell saves one text. Each must read as the text itself does. */
export const SAVED_FORMS = [
  ['a BOM', (text) => `\uFEFF${text}`],
  ['UTF-16 and CRLF, from PowerShell', (text) => utf16(crlf(text))],
  ['UTF-16BE', (text) => utf16(text).swap16()],
  ['CRLF', crlf],
  ['CR', (text) => text.replaceAll('\n', '\r')],
  ['blank lines first', (text) => `\n \n${text}`],
  ['spaces for indents', (text) => text.replace(/^(?=.)/gm, '    ')],
  ['tabs for indents', (text) => text.replace(/^(?=.)/gm, '\t')],
  ['no last newline', (text) => text.trimEnd()],
];
