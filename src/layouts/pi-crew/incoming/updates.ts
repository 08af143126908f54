// What other pi-crew mounts send besides lines. One that no longer applies does nothing.
import { PostriderError } from '../../../core/errors.js';
import type { Crew } from '../crew.js';
import { LEADER } from '../line-format.js';
import { lineKey } from '../records.js';
import { mirrored, stateIn } from '../run-state.js';
import type { Run } from '../run.js';
import type { Wire, WireOf } from '../wire.js';
import type { Plan } from './plan.js';

export function planUpdate(crew: Crew, run: Run, from: string, wire: Exclude<Wire, { type: 'line' }>): Plan {
  const plan: Plan = { run: run.id, lines: [], amendments: [] };
  if (['state', 'asked'].includes(wire.type) && from !== LEADER)
    throw new PostriderError('denied', `Only "${LEADER}" may send the state of a run`);
  if (wire.type === 'state') return crew.holdsLeader ? plan : { ...plan, mirror: noteState(crew, run, wire) };
  if (wire.type === 'asked') {
    crew.records.references.put(wire.teamId, { run: run.id, askedBy: wire.task, waitKey: wire.key });
    return plan;
  }
  if (wire.type === 'answered') {
    const { task, key, id, body } = wire;
    const wait = task === from && !run.isMirrored ? run.task(task)?.wait : undefined;
    if (wait?.key !== key) return plan;
    const known = crew.records.waits.get(`${run.id}/${task}`);
    crew.records.waits.put(`${run.id}/${task}`, { ...(known?.key === key && known), key, answerId: id });
    return wait.questionId === undefined
      ? { ...plan, answer: { task, key, id, body, dialect: 'described' } }
      : plan;
  }
  for (const update of wire.news) {
    const { log, dialect, link } = crew.records.lines.get(lineKey(run.id, 'mail', update.id)) ?? {};
    if (log && dialect && link?.peer === from) plan.amendments.push({ ...update, log, dialect });
  }
  return plan;
}

/** Returns the files to write. Each agent of a mount is sent its own copy, so an older one can come later. */
function noteState({ records }: Crew, run: Run, wire: WireOf<'state'>): Plan['mirror'] {
  const { isGone, dialect } = wire;
  const { mirror } = run.record ?? {};
  const revision = isGone ? (mirror?.revision ?? 0) : wire.revision;
  if (mirror && revision < mirror.revision) return undefined;
  const state = isGone ? { ...run.state, isLive: false } : stateIn(wire);
  const files = isGone ? undefined : { ...mirrored(wire, run.id, run.folder), revision };
  const tasks = state.tasks?.map((task) => ({ ...task, pendingSteers: [] }));
  run.note({ mirror: { revision, state: { ...state, tasks } } });
  run.noteDialect(dialect);
  // A wait with no key cannot be told from the next, which this may be.
  for (const { id } of tasks ?? []) {
    const wait = records.waits.get(`${run.id}/${id}`);
    if (wait?.key === '' && wait.untold === undefined) records.waits.delete(`${run.id}/${id}`);
  }
  return files;
}
