import { PostriderError } from '../../core/errors.js';
import { lineAt } from '../../core/text/text.js';

function encodingOf(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  return 'utf-8';
}

/** UTF-8, or UTF-16 with a byte order mark as PowerShell writes it. Anything else is refused, never guessed. */
export function decodeText(bytes: Uint8Array, what: string): string {
  const encoding = encodingOf(bytes);
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const mended = new TextDecoder(encoding).decode(bytes);
    const line = lineAt(mended, mended.indexOf('\uFFFD'));
    throw new PostriderError(
      'invalid',
      `${what} is not valid ${encoding.toUpperCase()} text at line ${line}: save it as UTF-8`,
    );
  }
}
