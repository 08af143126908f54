// Makes one window the lead, by putting links to the project's mount in place of that session's folders.
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  unlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '../../../core/errors.js';
import { FORMAT_VERSION } from '../../../core/validate.js';
import { LEAD } from '../../../layouts/claude-teams/files/paths.js';
import { replaceShared, versionOf } from '../../../layouts/claude-teams/files/shared-file.js';
import { readConfig, withMembers } from '../../../layouts/claude-teams/files/team-config.js';
import {
  isRunning,
  type LeadRecord,
  type ProjectMount,
} from '../../../layouts/claude-teams/project-mount.js';
import { statOf } from '../../../platform/fs/confined-files.js';
import { instanceOf } from '../../../platform/process/processes.js';
import { configFolder } from '../places.js';
import { moveEntries } from './inbox-edits.js';
import { adoptOpenTasks } from './task-adoption.js';

/** The ending of a session's own folder, from when a link takes its place until its contents are in the mount. */
const ASIDE = '.postrider';

const namesIn = (folder: string): string[] => attempt(() => readdirSync(folder)) ?? [];
const leadsTo = (link: string, target: string): boolean => attempt(() => readlinkSync(link)) === target;

export const teamOfSession = (sessionId: string): string => `session-${sessionId.slice(0, 8)}`;

/** Only those that still lead to the mount: the client may have made a folder there since. */
export function removeLinks({ paths }: ProjectMount, record: LeadRecord | undefined): void {
  for (const link of record?.links ?? [])
    if (leadsTo(link, paths.folder('team')) || leadsTo(link, paths.folder('tasks'))) unlinkSync(link);
}

export class SessionLinks {
  readonly #mount: ProjectMount;
  readonly #pid: number;
  readonly #instance: string;
  readonly #teams = join(configFolder(), 'teams');
  readonly #lists = join(configFolder(), 'tasks');
  #team: string | undefined;

  /** `pid` is the client's. */
  constructor(mount: ProjectMount, pid: number) {
    this.#mount = mount;
    this.#pid = pid;
    this.#instance = instanceOf(pid);
  }

  /** False if another window leads. It lasts until the client's process ends. */
  async claim(): Promise<boolean> {
    const { instance } = await this.#mount.lead.update((last) => {
      if (last && isRunning(last)) return last;
      // Or an earlier session that is resumed in a second window would write here too.
      removeLinks(this.#mount, last);
      return { version: FORMAT_VERSION, pid: this.#pid, instance: this.#instance, links: [] };
    });
    return instance === this.#instance;
  }

  /** Call it again and again, since `/resume` gives a running client other folders. False if it has no team. */
  async follow(sessionId: string): Promise<boolean> {
    const ofSession = teamOfSession(sessionId);
    const isOurs = (name: string): boolean => !name.endsWith(ASIDE) && this.#isOurTeam(name);
    // `/clear` changes the session's id, and keeps its team.
    const team = [ofSession, this.#team ?? ofSession].find(isOurs) ?? namesIn(this.#teams).find(isOurs);
    this.#team = team;
    if (team === undefined) return false;
    await this.#linkTeam(join(this.#teams, team));
    for (const list of new Set([team, ...this.#listNamedBy(team)]))
      await this.#linkTasks(join(this.#lists, list));
    return true;
  }

  #isOurTeam(name: string): boolean {
    const { pid, procStart } =
      attempt(() => readConfig(join(this.#teams, name, 'config.json')))?.leadProcess ?? {};
    return (
      pid === this.#pid && (process.platform !== 'linux' || this.#instance.endsWith(` ${procStart ?? ''}`))
    );
  }

  /** A session that began with `/clear` goes on using the list of the one before it, also when it is resumed. */
  #listNamedBy(team: string): string[] {
    const name = attempt(() => readFileSync(join(this.#lists, team, '.session-list'), 'utf8').trim());
    return name && /^[\w-]+$/.test(name) ? [name] : [];
  }

  /** The session's config.json becomes the mount's, with the members that the relay had listed. */
  async #linkTeam(link: string): Promise<void> {
    const { paths } = this.#mount;
    const aside = link + ASIDE;
    // An earlier try may have left mail there.
    await this.#takeMailFrom(aside);
    while (!leadsTo(link, paths.folder('team'))) {
      const [own, earlier] = [readConfig(join(link, 'config.json')), readConfig(paths.config)];
      if (!own) return;
      await this.#list(link);
      const isKept = ({ name, postrider }: { name: string; postrider?: unknown }): boolean =>
        postrider !== undefined && name !== LEAD && !own.members.some((member) => member.name === name);
      const text = withMembers(own, earlier?.members.filter(isKept) ?? []);
      const isWritten = await replaceShared(paths.config, text, {
        version: earlier?.version ?? versionOf(paths.config),
      });
      if (!isWritten || versionOf(join(link, 'config.json')) !== own.version) continue;
      replaceWithLink(link, paths.folder('team'), aside);
    }
    await this.#takeMailFrom(aside);
  }

  /** The rest of a team's folder is what the client deletes at its exit. */
  async #takeMailFrom(aside: string): Promise<void> {
    if (!statOf(aside)) return;
    for (const file of namesIn(join(aside, 'inboxes')).filter((name) => name.endsWith('.json')))
      await moveEntries(join(aside, 'inboxes', file), join(this.#mount.paths.folder('inboxes'), file));
    rmSync(aside, { recursive: true });
  }

  async #linkTasks(link: string): Promise<void> {
    const target = this.#mount.paths.folder('tasks');
    const aside = link + ASIDE;
    if (!leadsTo(link, target) && !statOf(aside)) {
      await this.#list(link);
      replaceWithLink(link, target, aside);
    }
    if (!statOf(aside)) return;
    await adoptOpenTasks(aside, target);
    // Its completed tasks, and whatever else was not adopted, are still the user's.
    const hasFiles = readdirSync(aside).some((name) => !name.startsWith('.'));
    if (hasFiles) renameSync(aside, `${link}.before-postrider-${Date.now()}`);
    else rmSync(aside, { recursive: true });
  }

  async #list(link: string): Promise<void> {
    await this.#mount.lead.update((record) => ({
      ...(record ?? { version: FORMAT_VERSION, pid: this.#pid, instance: this.#instance }),
      links: [...new Set([...(record?.links ?? []), link])],
    }));
  }
}

/** In one stretch, so that the client hardly ever finds nothing there. A folder is moved `aside`. */
function replaceWithLink(path: string, target: string, aside: string): void {
  mkdirSync(dirname(path), { recursive: true });
  const stats = statOf(path);
  if (stats?.isDirectory()) renameSync(path, aside);
  else if (stats?.isSymbolicLink()) unlinkSync(path);
  symlinkSync(target, path);
}
