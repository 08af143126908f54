import { existsSync } from 'node:fs';
import { retryThroughOutage, uploadThroughOutage } from '../client/outages.js';
import type { SpawnOrder } from '../client/spawns/spawn-host-client.js';
import type { TaskLease, TaskOutputs } from '../client/tasks/task-types.js';
import type { HostProfile } from '../config/profiles.js';
import {
  type AgentEnding,
  type HostedAgent,
  type SpawnFolder,
  type SpawnState,
  tmuxServerOf,
} from '../config/spawn-folder.js';
import { hasCode, hasReason, messageOf } from '../core/errors.js';
import { KIB } from '../core/mail/limits.js';
import { DAY, SECOND } from '../core/text/duration.js';
import { pause, Scope, within } from '../platform/async/abort.js';
import { removeFolder } from '../platform/fs/scratch.js';
import { lastBytesOf } from '../platform/process/output-tail.js';
import { keptPathOf, setAside } from '../workspace/unsent-work.js';
import { type AgentKind, kindOf } from './agent-kinds.js';
import { AgentProcess } from './agent-process.js';
import { admit, prepare } from './agent-start.js';
import { type EndCause, endingOf, START_WITHIN_MS } from './agent-ending.js';
import { OutputFollower } from './output-follower.js';
import type { SpawnContext } from './spawn-context.js';

const POLL_MS = 200;
const DRAIN_WITHIN_MS = 20 * SECOND;
const RESULT_BYTES = 64 * KIB;
const REASON_BYTES = 3 * KIB;
/** After these, nothing more can be said under the lease. */
const LEASE_ENDED = ['lease_lost', 'not_found', 'unauthenticated'] as const;

/**
 * One spawned agent on its host. Each step is saved before the next begins, so `run` takes up where a crash or an
 * error has left it: claim, admit, launch, start, watch, and report the end.
 */
export class AgentRun {
  /** The hub's latest word on it. */
  order: SpawnOrder | undefined;
  readonly #context: SpawnContext;
  readonly #folder: SpawnFolder;
  readonly #othersOf: (profile: HostProfile) => number;
  #state: SpawnState;
  #answeredSync = 0;

  constructor(
    context: SpawnContext,
    folder: SpawnFolder,
    state: SpawnState,
    othersOf: (profile: HostProfile) => number,
  ) {
    this.#context = context;
    this.#folder = folder;
    this.#state = state;
    this.#othersOf = othersOf;
  }

  /** Set from when it is admitted until its processes are gone. */
  get agent(): HostedAgent | undefined {
    return this.#state.ending ? undefined : this.#state.agent;
  }

  async run(): Promise<void> {
    const { sdk, signal } = this.#context;
    const lease = await this.#claim();
    if (!lease) return removeFolder(this.#folder.path);
    await within(new Scope([signal]), async (running) => {
      const lost = sdk.tasks.keep(lease, { ttlMs: DAY, signal: running });
      // A relay may restart more often than `keep` renews.
      await this.#underLease(() => sdk.tasks.renew(lease, { abridge: true, signal }));
      if (!this.#state.ending) await this.#save({ ending: await this.#live(lease, lost, running) });
      await this.#finish(lease);
    });
  }

  async #save(change: Partial<SpawnState>): Promise<void> {
    const state = { ...this.#state, ...change };
    await this.#folder.state.write(state);
    this.#state = state;
  }

  #retrying<T>(call: () => Promise<T>): Promise<T> {
    return retryThroughOutage(call, this.#context.signal);
  }

  /** False if the lease has ended. */
  async #underLease(call: () => Promise<unknown>): Promise<boolean> {
    try {
      await this.#retrying(call);
      return true;
    } catch (error) {
      if (hasCode(error, ...LEASE_ENDED) && !hasReason(error, 'upload_gone')) return false;
      throw error;
    }
  }

  /** Undefined if the request is no longer to be had. */
  async #claim(): Promise<TaskLease | undefined> {
    const { hub, signal } = this.#context;
    const { taskId: id, key } = this.#state;
    try {
      if (!this.#state.lease)
        await this.#save({ lease: (await this.#retrying(() => hub.claim(id, key, signal))).lease });
    } catch (error) {
      if (!hasCode(error, 'wrong_state', 'not_found', 'invalid', 'denied')) throw error;
    }
    const { lease } = this.#state;
    return lease === undefined ? undefined : { id, lease };
  }

  #kindOf(agent: HostedAgent): AgentKind {
    return kindOf(agent, this.#folder, this.#context);
  }

  #processOf({ profile }: HostedAgent): AgentProcess {
    return new AgentProcess(this.#folder, profile.client && tmuxServerOf(this.#state));
  }

  /** Returns why it cannot start, if so. */
  async #launch(lease: TaskLease, lost: AbortSignal): Promise<string | undefined> {
    const [context, folder] = [this.#context, this.#folder];
    try {
      const task = { ...(await this.#retrying(() => context.sdk.tasks.get(lease.id, context))), ...lease };
      // At once, so that the next request counts this one.
      const agent = this.#state.agent ?? admit(task, folder, context, this.#othersOf);
      this.#state = { ...this.#state, agent };
      await this.#save({});
      const parts = { agent, folder, kind: this.#kindOf(agent) };
      const launch = await within(new Scope([context.signal, lost]), (signal) =>
        retryThroughOutage(() => prepare(task, parts, context, signal), signal),
      );
      if (this.order?.stoppedBy || !(await this.#underLease(() => context.sdk.tasks.renew(lease, context))))
        return 'It was stopped';
      await this.#save({ isLaunched: true });
      await this.#processOf(agent).launch(launch, agent.name);
      context.log.info({ agent: agent.name, task: lease.id, parent: agent.parent }, 'Started an agent');
      return undefined;
    } catch (error) {
      context.signal.throwIfAborted();
      return messageOf(error);
    }
  }

  /** From before its launch until its processes are gone. */
  async #live(lease: TaskLease, lost: AbortSignal, running: AbortSignal): Promise<AgentEnding> {
    const whyNotLaunched = this.#state.isLaunched ? undefined : await this.#launch(lease, lost);
    const { agent, isLaunched } = this.#state;
    const process = agent && isLaunched ? this.#processOf(agent) : undefined;
    if (!agent || !process || !(await process.find()))
      return { failure: whyNotLaunched ?? 'Its relay was interrupted while starting it', output: '' };
    const openLog = (offset: number) => this.#context.sdk.tasks.openLog(lease, { offset, signal: running });
    const follower = new OutputFollower(this.#folder.at('output'), openLog);
    const cause = await this.#watch(lease, { agent, process, follower, lost });
    const screen = await process.screen();
    await process.kill();
    await follower.close();
    const exitCode = await process.exitCode();
    const { client } = agent.profile;
    const output = client ? screen : lastBytesOf(await follower.end(RESULT_BYTES + 4), RESULT_BYTES);
    return endingOf({ cause, client, hasStarted: this.#state.hasStarted, exitCode, output });
  }

  async #watch(
    lease: TaskLease,
    {
      agent,
      process,
      follower,
      lost,
    }: { agent: HostedAgent; process: AgentProcess; follower: OutputFollower; lost: AbortSignal },
  ): Promise<EndCause> {
    const { hub, signal } = this.#context;
    const giveUpAt = performance.now() + START_WITHIN_MS;
    for (;;) {
      signal.throwIfAborted();
      const isRunning = process.isRunning();
      if (!this.#state.hasStarted && (!agent.profile.client || existsSync(this.#folder.at('ready')))) {
        if (!(await this.#underLease(() => hub.report(lease, {}, signal)))) return 'stopped';
        await this.#save({ hasStarted: true });
      }
      if (!isRunning) return 'exited';
      if (lost.aborted || this.order?.stoppedBy) return 'stopped';
      if (!this.#state.hasStarted && performance.now() > giveUpAt) return 'timed out';
      await follower.readOn();
      await this.#answerSync(lease, agent);
      await pause(POLL_MS, signal);
    }
  }

  async #answerSync(lease: TaskLease, agent: HostedAgent): Promise<void> {
    const { hub, signal } = this.#context;
    const { sync = 0 } = this.order ?? {};
    if (sync <= this.#answeredSync) return;
    const { outputs, whyUnsent: syncError } = await this.#upload(agent);
    await this.#underLease(() => hub.report(lease, { sync, outputs, syncError }, signal));
    this.#answeredSync = sync;
  }

  async #upload({
    name: owner,
    subject,
    code,
  }: HostedAgent): Promise<{ outputs?: TaskOutputs; whyUnsent?: string }> {
    const { sdk, signal } = this.#context;
    const task = { id: this.#state.taskId, owner, subject, code };
    const folders = { workTree: this.#folder.at('tree'), artifacts: this.#folder.at('artifacts') };
    return uploadThroughOutage(() => sdk.tasks.uploadOutputs(task, folders, { signal }), signal);
  }

  /** Its tasks are freed while the name is still ours, and the name before its parent hears of the end. */
  async #leave(agent: HostedAgent): Promise<void> {
    const { hub, signal } = this.#context;
    const kind = this.#kindOf(agent);
    await this.#processOf(agent).closeTerminal();
    const giveUpAt = performance.now() + DRAIN_WITHIN_MS;
    while (performance.now() < giveUpAt && (await this.#retrying(async () => kind.isDrained?.())) === false) {
      await pause(POLL_MS, signal);
      signal.throwIfAborted();
    }
    // A name that it never got may be another agent's.
    if (this.#state.isLaunched) await this.#underLease(() => hub.freeTasksOf(agent.name, signal));
    await this.#underLease(() => kind.releaseName());
  }

  async #finish(lease: TaskLease): Promise<void> {
    const { sdk, log, signal } = this.#context;
    const { agent, isLaunched, ending } = this.#state;
    const { failure, output: result = '', exitCode } = ending ?? {};
    if (agent) await this.#leave(agent);
    const { outputs, whyUnsent } = agent && isLaunched ? await this.#upload(agent) : {};
    const kept = keptPathOf(this.#folder.path);
    const unsent =
      whyUnsent &&
      `Its commits and artifacts could not be sent, and are on its host in ${kept}: ${whyUnsent}`;
    const why = [unsent, failure].filter(Boolean).join('. ');
    const output = { result, exitCode, outputs, abridge: true, signal };
    const reason = `${why}\n${lastBytesOf(Buffer.from(result), REASON_BYTES)}`.trimEnd();
    const isAccepted = await this.#underLease(() =>
      why ? sdk.tasks.fail(lease, { ...output, reason }) : sdk.tasks.complete(lease, output),
    );
    const isKept = whyUnsent !== undefined || (!isAccepted && outputs !== undefined);
    log.info(
      { agent: agent?.name, task: lease.id, cause: why || undefined, kept: isKept ? kept : undefined },
      'An agent has ended',
    );
    if (isKept) await setAside(this.#folder.path);
    await removeFolder(this.#folder.path);
  }
}
