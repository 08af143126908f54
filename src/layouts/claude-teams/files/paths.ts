import { join } from 'node:path';
import { isRealPath } from '../../../platform/fs/confined-files.js';
import type { MountLocation } from '../../port/layout.js';

export const LAYOUT_NAME = 'claude-teams';
export const LEAD = 'team-lead';

export const slugOf = (team: string): string => team.replace(/[^A-Za-z0-9]/g, '-').toLowerCase();

/** The name of its inbox file, without the ending. */
export const inboxNameOf = (clientName: string): string => clientName.replace(/[^\w-]/g, '-');

/** The only folders under the root that are shared. */
export class TeamPaths {
  readonly root: string;
  readonly team: string;
  /** Only for a project's mount (see project-mount.ts): the team's name for whom the client calls `team-lead`. */
  readonly projectLead: string | undefined;
  /** Only for a spawned teammate's mount: the team's name for its lead, which lives elsewhere. */
  readonly remoteLead: string | undefined;
  /** As names below the root. */
  readonly names: Record<'team' | 'inboxes' | 'staging' | 'tasks', string[]>;

  constructor({ root, options }: MountLocation) {
    this.root = root;
    this.team = options.nativeTeam ?? '';
    this.projectLead = options.lead;
    this.remoteLead = options.remoteLead;
    const slug = slugOf(this.team);
    // For a name with capitals or "_", 2.1.47 keeps the inboxes in a folder of their own.
    const inboxes = ['teams', this.team.replace(/[^\w-]/g, '-'), 'inboxes'];
    this.names = {
      team: ['teams', slug],
      inboxes,
      staging: [...inboxes, '.postrider'],
      tasks: ['tasks', slug],
    };
  }

  folder(which: keyof TeamPaths['names']): string {
    return join(this.root, ...this.names[which]);
  }

  get config(): string {
    return join(this.folder('team'), 'config.json');
  }

  /** False once a lead has exited and deleted its team. Nothing may then be made in its place. */
  get isAlive(): boolean {
    return isRealPath(this.config);
  }

  /** The lead's name in the team. */
  get lead(): string {
    return this.projectLead ?? this.remoteLead ?? LEAD;
  }

  /**
   * Where the relay puts an agent's mail. A project's lead has a file that the client never polls, so that its mail
   * has one reader, whether or not a teammate is alive.
   */
  deliveriesOf(clientName: string): string {
    const isApart = clientName === LEAD && this.projectLead !== undefined;
    return isApart ? join(this.folder('inboxes'), '.lead.json') : this.inboxOf(clientName);
  }

  inboxOf(clientName: string): string {
    return join(this.folder('inboxes'), `${inboxNameOf(clientName)}.json`);
  }
}
