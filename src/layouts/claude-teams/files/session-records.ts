// sessions/<pid>.json, which 2.1.358 keeps for each window, and leaves behind when it is killed.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { attempt } from '../../../core/errors.js';
import { instanceOf, isAlive } from '../../../platform/process/processes.js';

const recordSchema = z.object({
  pid: z.int().positive(),
  sessionId: z.string().regex(/^[\w-]+$/),
  cwd: z.string(),
  startedAt: z.number(),
  procStart: z.string().optional(),
  kind: z.string().optional(),
  entrypoint: z.string().optional(),
  status: z.string().optional(),
  statusUpdatedAt: z.number().optional(),
});
export type ClaudeSessionRecord = z.infer<typeof recordSchema>;

/** Undefined if it is missing, or is being written. */
export function sessionRecordOf(configFolder: string, pid: number): ClaudeSessionRecord | undefined {
  const path = join(configFolder, 'sessions', `${pid}.json`);
  return attempt(() => recordSchema.parse(JSON.parse(readFileSync(path, 'utf8'))));
}

/** False for `claude -p`, for a program on the client's SDK, and for a session in the background. */
export function isWindow({ kind, entrypoint }: Pick<ClaudeSessionRecord, 'kind' | 'entrypoint'>): boolean {
  return (kind ?? 'interactive') === 'interactive' && !entrypoint?.startsWith('sdk');
}

function isRunning({ pid, procStart }: ClaudeSessionRecord): boolean {
  return isAlive(pid) && (process.platform !== 'linux' || instanceOf(pid).endsWith(` ${procStart ?? ''}`));
}

export function openWindowsIn(configFolder: string): ClaudeSessionRecord[] {
  return (attempt(() => readdirSync(join(configFolder, 'sessions'))) ?? [])
    .filter((name) => /^\d+\.json$/.test(name))
    .flatMap((name) => sessionRecordOf(configFolder, parseInt(name)) ?? [])
    .filter((record) => isWindow(record) && isRunning(record));
}
