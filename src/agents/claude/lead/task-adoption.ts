import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { attempt } from '../../../core/errors.js';
import { MISSING, replaceShared } from '../../../layouts/claude-teams/files/shared-file.js';

const taskSchema = z.looseObject({
  status: z.enum(['pending', 'in_progress']),
  blocks: z.array(z.string()),
  blockedBy: z.array(z.string()),
});

const numbersIn = (folder: string): number[] =>
  readdirSync(folder).flatMap((name) => (/^\d+\.json$/.test(name) ? parseInt(name) : []));

const jsonAt = (path: string): unknown => attempt((): unknown => JSON.parse(readFileSync(path, 'utf8')));

/** Moves the open tasks that a session made before it led into the team's list, under the next free numbers. */
export async function adoptOpenTasks(from: string, to: string): Promise<void> {
  const open = numbersIn(from)
    .sort((a, b) => a - b)
    .flatMap((number) => {
      const task = taskSchema.safeParse(jsonAt(join(from, `${number}.json`))).data;
      return task ? { number: String(number), task } : [];
    });
  const highest = Math.max(Number(jsonAt(join(to, '.highwatermark'))) || 0, ...numbersIn(to));
  const ids = new Map(open.map(({ number }, index) => [number, String(highest + index + 1)]));
  const renumbered = (numbers: string[]): string[] => numbers.flatMap((number) => ids.get(number) ?? []);
  for (const { number, task } of open) {
    const [id = ''] = renumbered([number]);
    const moved = { ...task, id, blocks: renumbered(task.blocks), blockedBy: renumbered(task.blockedBy) };
    const guard = { version: MISSING, lock: join(to, '.lock.lock') };
    // Somebody else has just taken the number.
    if (!(await replaceShared(join(to, `${id}.json`), JSON.stringify(moved, null, 2), guard)))
      return adoptOpenTasks(from, to);
    rmSync(join(from, `${number}.json`));
  }
}
