// A session's transcript is the lasting proof that a text has joined its conversation.
import { createReadStream, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { z } from 'zod';
import { attempt } from '../../../core/errors.js';
import { fieldsIn } from '../../../core/text/json-text.js';
import { statOf } from '../../../platform/fs/confined-files.js';
import { configFolder } from '../places.js';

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
