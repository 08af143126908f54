import { type Crew, isPiCrewPeer } from '../crew.js';
import { LEADER } from '../line-format.js';
import { digest } from '../records.js';
import type { StateFiles } from '../run-state.js';
import type { Run } from '../run.js';
import { updateDraft, type WireOf } from '../wire.js';
import type { ScanResult } from './scan-result.js';

const RETRY_MS = 250;
/** For an agent that is away. The relay's rescan still covers it. */
const RETRY_FOR_MS = 10_000;

/** Sends a run's manifest and tasks from the leader to the agents that work in it. */
export class StateSharing {
  readonly #crew: Crew;
  readonly #run: Run;
  #current: { files: StateFiles; digest: string } | undefined;
  #revision = 0;

  constructor(crew: Crew, run: Run) {
    this.#crew = crew;
    this.#run = run;
  }

  /** An `addressee` is about to get a line of the run, and needs its state even if it has no task there or that has ended. */
  share(scan: ScanResult, addressee?: string): void {
    if (addressee !== undefined && this.#crew.records.shared.get(`${this.#run.id}/${addressee}`)) return;
    const { files, state } = this.#run.own;
    if (!state.hasManifest && !state.tasks) return;
    if (this.#current?.files !== files) this.#current = { files, digest: digest(files) };
    const { dialect } = this.#run;
    const isDue = (agent: string): boolean =>
      agent === addressee || (state.isLive && (state.tasks?.some(({ id }) => id === agent) ?? true));
    this.#send(scan, { ...files, dialect }, `${this.#current.digest} ${dialect ?? ''}`, isDue);
  }

  shareEnd(scan: ScanResult): void {
    this.#send(scan, { isGone: true }, 'gone', () => false);
  }

  #send(
    scan: ScanResult,
    state: Partial<WireOf<'state'>>,
    version: string,
    isDue: (agent: string) => boolean,
  ): void {
    const { records, members, root, holdsLeader } = this.#crew;
    const run = this.#run.id;
    for (const { name, host } of holdsLeader ? members.filter(isPiCrewPeer) : []) {
      const last = records.shared.get(`${run}/${name}`);
      if (last ? last.digest === `${version} ${host ?? ''}` : !isDue(name)) continue;
      // One at a time, so that a host that is away comes back to the latest, and not to every heartbeat.
      if (last && !state.isGone && scan.isOnItsWay(last.teamId)) {
        if (Date.now() - last.revision < RETRY_FOR_MS) scan.scanAgainIn(RETRY_MS);
        continue;
      }
      // The clock of a former leader, whose state this mount has received, may have been ahead.
      const before = Math.max(this.#revision, last?.revision ?? 0, this.#run.record?.mirror?.revision ?? 0);
      const revision = (this.#revision = Math.max(Date.now(), before + 1));
      const teamId = scan.add(
        updateDraft(LEADER, name, { ...state, type: 'state', run, revision, project: root }),
      );
      records.shared.put(`${run}/${name}`, { digest: `${version} ${host ?? ''}`, teamId, revision });
    }
  }
}
