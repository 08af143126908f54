// A session's transcript is the lasting proof that a text has joined its conversation.
import { closeSync, createReadStream, existsSync, fstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { z } from 'zod';
import { attempt } from '../../../core/errors.js';
import { fieldsIn } from '../../../core/text/json-text.js';
import { statOf } from '../../../platform/fs/confined-files.js';
import { configFolder } from '../places.js';

const TAIL_BYTES = 32 * 1024;
const TURN_ENDS = ['stop_hook_summary', 'turn_duration'];

export const transcriptPlaceSchema = z.object({ sessionId: z.string(), offset: z.int() });
export type TranscriptPlace = z.infer<typeof transcriptPlaceSchema>;

/** It is made at the session's first turn. */
function transcriptOf(sessionId: string): string | undefined {
  const projects = join(configFolder(), 'projects');
  return (attempt(() => readdirSync(projects)) ?? [])
    .map((project) => join(projects, project, `${sessionId}.jsonl`))
    .find((path) => existsSync(path));
}

export function endOfTranscript(sessionId: string): TranscriptPlace {
  const path = transcriptOf(sessionId);
  return { sessionId, offset: (path && statOf(path)?.size) || 0 };
}

/** A text that only waits in the client's queue has a line of another type, and dies with the process. */
export async function isInTranscript(mark: string, { sessionId, offset }: TranscriptPlace): Promise<boolean> {
  const path = transcriptOf(sessionId);
  if (!path) return false;
  const stream = createReadStream(path, { start: offset });
  try {
    for await (const line of createInterface(stream)) {
      const { type } = line.includes(mark) ? fieldsIn(line) : {};
      if (type === 'user' || type === 'attachment') return true;
    }
    return false;
  } finally {
    stream.destroy();
  }
}

function tailOf(path: string): string {
  const descriptor = openSync(path, 'r');
  try {
    const tail = Buffer.alloc(TAIL_BYTES);
    const start = Math.max(0, fstatSync(descriptor).size - TAIL_BYTES);
    return tail.toString('utf8', 0, readSync(descriptor, tail, 0, TAIL_BYTES, start));
  } finally {
    closeSync(descriptor);
  }
}

/** When the session's last turn ended. Undefined if one has begun since, or the transcript does not say. */
export function lastTurnEndOf(sessionId: string): number | undefined {
  const path = transcriptOf(sessionId);
  for (const line of (attempt(() => path && tailOf(path)) ?? '').split('\n').reverse()) {
    const { type, subtype, timestamp } = fieldsIn(line);
    const isInterrupt = type === 'user' && line.includes('"text":"[Request interrupted by user');
    if (isInterrupt || TURN_ENDS.includes(String(subtype))) return Date.parse(String(timestamp)) || undefined;
    if (type === 'user' || type === 'assistant') return undefined;
  }
  return undefined;
}
