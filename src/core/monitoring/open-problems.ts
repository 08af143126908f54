import type { Problem } from './team-status.js';

/**
 * What is still wrong in one part of this process, for `postrider status`. Whoever sets an entry, under itself as
 * the key, deletes it. Every team sees the problems of a part that has no team, which must therefore name none.
 */
export class OpenProblems extends Map<unknown, Problem> {
  readonly team: string | undefined;
  readonly #parent: OpenProblems | undefined;
  /** Shared by the whole process. A part is in it only while it has problems, so a part costs nothing. */
  readonly #listed: Set<OpenProblems>;
  #isClosed = false;

  constructor(parent?: OpenProblems, team = parent?.team) {
    super();
    this.team = team;
    this.#parent = parent;
    this.#listed = parent ? parent.#listed : new Set();
  }

  override set(key: unknown, problem: Problem): this {
    if (this.#isOpen()) this.#listed.add(this);
    return super.set(key, problem);
  }

  override delete(key: unknown): boolean {
    const had = super.delete(key);
    if (this.size === 0) this.#listed.delete(this);
    return had;
  }

  /** All of this process's problems that concern this part's team: those that all teams share first. */
  ofTeam(): Problem[] {
    return [...new Set([undefined, this.team])].flatMap((team) =>
      [...this.#listed].flatMap((part) => (part.team === team ? [...part.values()] : [])),
    );
  }

  /** For when the part has stopped. It covers the part's children too. */
  close(): void {
    this.#isClosed = true;
    for (const part of this.#listed) if (!part.#isOpen()) this.#listed.delete(part);
  }

  #isOpen(): boolean {
    return !this.#isClosed && (!this.#parent || this.#parent.#isOpen());
  }
}
