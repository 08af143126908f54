import { isName } from '../../core/team/names.js';
import type { Member, MountContext, Table } from '../port/mount-context.js';
import { aliasOf, forcedAliasOf, isClientName, mayBeTeamAlias, teamNameOf } from './aliases.js';
import { LEAD, type TeamPaths } from './files/paths.js';
import { MISSING, versionOf } from './files/shared-file.js';
import { isStartedByClient, readConfig, type TeamConfig } from './files/team-config.js';

/** What the client calls each member. 2.1.47 can give a teammate any name, such as `Cart Tester`, and the team cannot. */
export class ClientNames {
  readonly #paths: TeamPaths;
  readonly #context: MountContext;
  /** By the team's name. Kept, since a teammate's tasks and mail outlast its place in the roster. */
  readonly #aliased: Table<string>;
  #config: TeamConfig | undefined;

  constructor(paths: TeamPaths, context: MountContext) {
    this.#paths = paths;
    this.#context = context;
    this.#aliased = context.store.table('client names');
  }

  get hasRemoteLead(): boolean {
    return this.#paths.remoteLead !== undefined;
  }

  /** The names in the client's roster, as it last was when it was whole. */
  listed(): string[] {
    this.#refresh();
    return this.#config?.members.map(({ name }) => name) ?? [];
  }

  /** For a name of this host's, or a task's owner. */
  inClient(name: string): string {
    if (name === this.#paths.lead || name === LEAD) return this.aliasOf(name);
    if (!mayBeTeamAlias(name)) return name;
    this.#refresh();
    return this.#aliased.get(name) ?? name;
  }

  /** For a name from elsewhere. The client calls its own lead `team-lead`, whatever name that has in the team. */
  aliasOf(name: string): string {
    if (name === this.#paths.lead) return LEAD;
    return name === LEAD ? forcedAliasOf(LEAD) : aliasOf(name);
  }

  /** By the client's names. */
  members(): Map<string, Member> {
    const nameOf = ({ name, is }: Member): string =>
      is === 'local' ? this.inClient(name) : this.aliasOf(name);
    return new Map(this.#context.members().map((member) => [nameOf(member), member]));
  }

  /** A task's owner need not be in the team, or may have left it. A runner is `agent/instance`. */
  ownerInTeam(owner: string): string {
    if (owner === LEAD) return this.#paths.lead;
    if (owner === this.aliasOf(LEAD)) return LEAD;
    if (isClientName(owner)) return owner;
    this.#refresh();
    const isTeammate = this.#aliased.get(teamNameOf(owner)) !== undefined;
    return isTeammate || !owner.split('/').every(isName) ? this.#remember(owner) : owner;
  }

  #refresh(): void {
    const version = versionOf(this.#paths.config);
    if (version === this.#config?.version) return;
    this.#config = version === MISSING ? undefined : (readConfig(this.#paths.config) ?? this.#config);
    for (const { name } of this.#config?.members.filter(isStartedByClient) ?? []) this.#remember(name);
  }

  #remember(clientName: string): string {
    const name = teamNameOf(clientName);
    if (name !== clientName && !this.#aliased.get(name)) this.#aliased.put(name, clientName);
    return name;
  }
}
