import type { z } from 'zod';
import { PostriderError } from './errors.js';

const sayMissing: z.core.$ZodErrorMap = (issue) => (issue.input === undefined ? 'is missing' : undefined);

/** Checks input at the edge. The error names each wrong field, after `what` if that is given. */
export function validate<T>(schema: z.ZodType<T>, input: unknown, what?: string): T {
  const result = schema.safeParse(input, { error: sayMissing });
  if (result.success) return result.data;
  const mistakes = result.error.issues.slice(0, 5).map(({ path, message }) => {
    const field = path.length > 0 ? `"${path.join('.')}"` : '';
    if (message === 'is missing') return `${field} is missing`.trim();
    return field ? `${field}: ${message}` : message;
  });
  throw new PostriderError('invalid', `${what ? `${what}: ` : ''}${mistakes.join('; ')}`);
}

/** The version of every stored format. A format that changes gets a number of its own. */
export const FORMAT_VERSION = 1;

/** In any form that a file written by hand may have it. */
function versionIn(input: unknown): number {
  const fields = typeof input === 'object' && input !== null ? Object.entries(input) : [];
  const version: unknown = fields.find(([key]) => key.trim().toLowerCase() === 'version')?.[1];
  return typeof version === 'number' || typeof version === 'string' ? Number(version) : 0;
}

/** Like `validate`, for something stored: one that a newer release wrote is refused as such. */
export function validateStored<T>(
  schema: z.ZodType<T>,
  input: unknown,
  what: string,
  newest = FORMAT_VERSION,
): T {
  const version = versionIn(input);
  if (version > newest) {
    throw new PostriderError(
      'unsupported',
      `${what} has format version ${version}, and this Postrider reads ${newest}. Upgrade Postrider.`,
    );
  }
  return validate(schema, input, what);
}

export const unlessEmpty = <T>(list: T[] | undefined): T[] | undefined => (list?.length ? list : undefined);
