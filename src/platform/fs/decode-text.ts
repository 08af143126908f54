import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { PostriderError } from '../../core/errors.js';
import { lineAt } from '../../core/text/text.js';

/** UTF-8, or UTF-16 with a byte order mark as PowerShell writes it. Anything else is refused, never guessed. */
export function decodeText(
  bytes: Uint8Array,
  what: string,
  encoding = getBOMEncoding(bytes) ?? 'utf-8',
): string {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const lossy = new TextDecoder(encoding).decode(bytes);
    const line = lineAt(lossy, lossy.indexOf('\uFFFD'));
    throw new PostriderError(
      'invalid',
      `${what} is not valid ${encoding.toUpperCase()} text at line ${line}: save it as UTF-8`,
    );
  }
}
