// Fields that several requests share. Protobuf gives "" for a string that was left out.
import { z } from 'zod';
import { formatDuration } from '../../core/text/duration.js';
import { compactJson, parseJson } from '../../core/text/json-text.js';
import { assertMessageSize, type Limits } from '../../core/mail/limits.js';
import { type Content, DEFAULT_PRIORITY, prioritySchema } from '../../core/mail/message.js';
import { nameSchema } from '../../core/team/names.js';
import { MAX_WAIT_MS, msOf } from '../../rpc/wire-values.js';

export const orUnset = (text: string): string | undefined => (text === '' ? undefined : text);

export const priorityField = prioritySchema.default(DEFAULT_PRIORITY);
export const keyField = z.string().max(256).transform(orUnset);
export const instanceField = z.string().transform(orUnset).pipe(nameSchema.optional());

export function durationField(minMs: number, maxMs = MAX_WAIT_MS): z.ZodType<number | undefined> {
  const rule = `must be from ${minMs}ms to ${maxMs === MAX_WAIT_MS ? '24h' : formatDuration(maxMs)}`;
  return z
    .object({ seconds: z.number(), nanos: z.number() })
    .nullable()
    .transform((time) => (time ? msOf(time) : undefined))
    .pipe(z.number().min(minMs, rule).max(maxMs, rule).optional());
}

/** An enum's "unspecified" gives undefined. A number is a value that this release does not know. */
export function enumField<Word>(codec: {
  decode: (name: string) => Word | undefined;
}): z.ZodType<Word | undefined> {
  return z.string('is not a value that this gateway knows').transform(codec.decode);
}

export function dataIn(json: string, { jsonDepth }: Limits): string | undefined {
  if (json === '') return undefined;
  // The depth first, since very deep nesting takes long to parse.
  const compact = compactJson(json, jsonDepth);
  parseJson(json, 'The data');
  return compact;
}

export function contentIn({ body, dataJson }: { body: string; dataJson: string }, limits: Limits): Content {
  assertMessageSize(Buffer.byteLength(body) + Buffer.byteLength(dataJson), limits);
  return { body, data: dataIn(dataJson, limits) };
}

export const waitField = durationField(0).transform((ms) => ms ?? 0);
