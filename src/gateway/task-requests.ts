import { z } from 'zod';
import { SECOND } from '../core/duration.js';
import { KIB } from '../core/limits.js';
import { DEFAULT_QUEUE } from '../core/names.js';
import { taskStatusCodec } from '../rpc/wire-values.js';
import { durationField, enumField, keyField, orUnset, priorityField } from './request-fields.js';

const PAGE_SIZE = 100;
const TOO_LARGE = 'is over the limit of 512 KiB: send a large input as a message, and refer to it';

/** A task is one record, so what counts is its size as JSON. */
const fitsRecord = (...texts: string[]): boolean => Buffer.byteLength(JSON.stringify(texts)) <= 512 * KIB + 8;

const queueField = z.string().transform((queue) => queue || DEFAULT_QUEUE);
const taskIdField = z.int().positive('is missing');
const ttlField = durationField(100);

export const createSchema = z
  .object({
    subject: z
      .string()
      .trim()
      .min(1, 'is missing')
      .max(1000)
      .regex(/^[^\r\n]*$/, 'must be one line: put the rest in the description'),
    queue: queueField,
    description: z.string(),
    dataJson: z.string(),
    priority: priorityField,
    maxAttempts: z.int().min(1).max(100).default(3),
    idempotencyKey: keyField,
  })
  .refine(
    ({ description, dataJson }) => fitsRecord(description, dataJson),
    `The description with the data ${TOO_LARGE}`,
  );

export const claimSchema = z.object({
  queue: queueField,
  taskId: z.int(),
  ttl: ttlField.transform((ms) => ms ?? 30 * SECOND),
  wait: durationField(0).transform((ms) => ms ?? 0),
  idempotencyKey: keyField,
});

export const abandonSchema = z.object({ idempotencyKey: z.string().min(1, 'is missing') });
export const getSchema = z.object({ taskId: taskIdField });
export const leaseSchema = getSchema.extend({ lease: z.string().min(1, 'is missing') });
export const renewSchema = leaseSchema.extend({ ttl: ttlField });
export const completeSchema = leaseSchema.extend({ result: z.string().refine(fitsRecord, TOO_LARGE) });

export const listSchema = z.object({
  queue: z.string().transform(orUnset),
  status: enumField(taskStatusCodec),
  pageSize: z.int().transform((size) => Math.min(size || PAGE_SIZE, PAGE_SIZE)),
  pageToken: z
    .string()
    .regex(/^\d{0,15}$/, 'is not from an earlier page')
    .transform(Number),
});
