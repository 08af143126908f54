import { PostriderError } from '../../../core/errors.js';
import { writeDurably } from '../../../platform/fs/durable-files.js';
import type { Crew } from '../crew.js';
import { logNamed } from '../files/run-folder.js';
import { MANIFEST, TASKS } from '../run-state.js';
import type { Run } from '../run.js';
import { amend } from './amendments.js';
import { resume } from './answers.js';
import type { Plan } from './plan.js';

/** Consecutive lines for the same file go in one write. */
async function append(run: Run, lines: Plan['lines']): Promise<void> {
  for (let rest = lines; rest[0];) {
    const log = logNamed(rest[0].log);
    const count = rest.findIndex((line) => line.log !== log.name);
    await run.folder.makeFolderFor(log);
    await run.writer(log.name).append(count < 0 ? rest : rest.slice(0, count));
    rest = count < 0 ? [] : rest.slice(count);
  }
}

async function writeMirror(run: Run, plans: Plan[]): Promise<void> {
  const latest = plans.findLast(({ mirror }) => mirror && mirror.revision === run.record?.mirror?.revision);
  const { tasks, manifest } = latest?.mirror ?? {};
  // Tasks first: the tool takes a run with a manifest and no tasks for a broken one.
  if (tasks !== undefined) await writeDurably(run.folder.path(TASKS), tasks, { mode: 0o600 });
  if (manifest !== undefined) await writeDurably(run.folder.path(MANIFEST), manifest, { mode: 0o600 });
}

/** Carries out plans, a run at a time. Safe to repeat. */
export async function commitPlans(crew: Crew, plans: Plan[]): Promise<void> {
  for (const id of new Set(plans.map(({ run }) => run))) {
    const [run, own] = [crew.run(id), plans.filter((plan) => plan.run === id)];
    if (!run.folder.exists) {
      if (own.every(({ lines }) => lines.length === 0)) continue;
      throw new PostriderError('wrong_state', `The folder of run ${id} has gone`);
    }
    await crew.mirrorMutex.runExclusive(() => writeMirror(run, own));
    const firstLines = own.flatMap(({ lines }) => lines.slice(0, 1));
    const otherLines = own.flatMap(({ lines }) => lines.slice(1));
    const amendments = own.flatMap((plan) => plan.amendments);
    await append(run, firstLines);
    await append(run, otherLines);
    for (const { answer } of own) if (answer) await resume(crew, run, answer);
    await amend(crew, run, amendments);
  }
}
