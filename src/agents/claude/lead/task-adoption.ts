import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { attempt } from '../../../core/errors.js';
import { MISSING, replaceShared } from '../../../layouts/claude-teams/files/shared-file.js';

const taskSchema = z.looseObject({
  subject: z.string(),
  description: z.string().optional(),
  status: z.enum(['pending', 'in_progress', 'completed']),
  blocks: z.array(z.string()),
  blockedBy: z.array(z.string()),
});

interface NumberedTask {
  number: string;
  task: z.infer<typeof taskSchema>;
}

const numbersIn = (folder: string): number[] =>
  readdirSync(folder).flatMap((name) => (/^\d+\.json$/.test(name) ? parseInt(name) : []));

const jsonAt = (path: string): unknown => attempt((): unknown => JSON.parse(readFileSync(path, 'utf8')));

function tasksIn(folder: string): NumberedTask[] {
  return numbersIn(folder)
    .sort((a, b) => a - b)
    .flatMap((number) => {
      const task = taskSchema.safeParse(jsonAt(join(folder, `${number}.json`))).data;
      return task ? { number: String(number), task } : [];
    });
}

/** It was copied before a crash, or the session's list was once mounted by hand, and so showed the board. */
const isCopyOf = (own: NumberedTask, { number, task }: NumberedTask): boolean =>
  task.subject === own.task.subject &&
  task.description === own.task.description &&
  (number === own.number || task.status !== 'completed');

/** Copies the open tasks that a session made before it led into the team's list, under the next free numbers. Safe to repeat. */
export async function adoptOpenTasks(from: string, to: string): Promise<void> {
  const unmatched = new Set(tasksIn(to));
  const [ids, added] = [new Map<string, string>(), [] as NumberedTask[]];
  const highest = Math.max(Number(jsonAt(join(to, '.highwatermark'))) || 0, ...numbersIn(to));
  for (const own of tasksIn(from).filter(({ task }) => task.status !== 'completed')) {
    const copy = [...unmatched].find((other) => isCopyOf(own, other));
    const number = copy?.number ?? String(highest + added.length + 1);
    ids.set(own.number, number);
    if (copy) unmatched.delete(copy);
    else added.push({ number, task: own.task });
  }
  const renumbered = (numbers: string[]): string[] => numbers.flatMap((number) => ids.get(number) ?? []);
  for (const { number: id, task } of added) {
    const copy = { ...task, id, blocks: renumbered(task.blocks), blockedBy: renumbered(task.blockedBy) };
    const guard = { version: MISSING, lock: join(to, '.lock.lock') };
    // Somebody else has just taken the number.
    if (!(await replaceShared(join(to, `${id}.json`), JSON.stringify(copy, null, 2), guard)))
      return adoptOpenTasks(from, to);
  }
}
