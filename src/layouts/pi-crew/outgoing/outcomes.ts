// Shows a line's writer what became of it, where no pi-crew mount is there to say.
import { shortened } from '../../../core/text/text.js';
import type { Outcome, Ticket } from '../../port/mount.js';
import type { Crew } from '../crew.js';
import { amend } from '../incoming/amendments.js';
import { isFurther, type Status } from '../line-format.js';
import { lineKey } from '../records.js';

async function setStatus(crew: Crew, teamId: string, status: Status): Promise<void> {
  const { run: runId = '', line = '', lineId: id = '' } = crew.records.references.get(teamId) ?? {};
  const { log, dialect, link, status: known } = crew.records.lines.get(line) ?? {};
  if (!log || !dialect || !link?.isOwn || (link.isNative && status !== 'rejected')) return;
  const run = crew.run(runId);
  if (run.folder.exists && isFurther(status, known)) await amend(crew, run, [{ id, log, dialect, status }]);
}

export async function reportOutcome(
  crew: Crew,
  { id = '' }: Ticket,
  { failures: [failure] }: Outcome,
): Promise<void> {
  const { references, lines, accepted } = crew.records;
  const reference = references.get(id);
  const link = lines.get(reference?.line ?? '')?.link;
  const mailKey = lineKey(reference?.run ?? '', 'mail', reference?.lineId ?? '');
  const mail = lines.get(mailKey);
  if (failure && mail?.isSteered) {
    // It was passed on for a sender outside pi-crew, who is the one to be told.
    lines.put(mailKey, { ...mail, refusal: failure.reason });
    crew.mustObserve = true;
    crew.context.collectSoon();
  } else if (failure && reference && link && !reference.hasFailed) {
    await setStatus(crew, id, 'rejected');
    references.put(id, { ...reference, hasFailed: true });
    const which = shortened(reference.lineId ?? '', 100);
    crew.notify(
      link.agent,
      reference.run,
      `Message ${which} was not delivered to ${failure.to}: ${failure.reason}`,
    );
  }
  accepted.delete(id);
}

export const reportProgress = (crew: Crew, id: string, state: 'taken' | 'done'): Promise<void> =>
  setStatus(crew, id, state === 'done' ? 'acknowledged' : 'delivered');
