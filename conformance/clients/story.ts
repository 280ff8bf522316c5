// What both versions do with a session, and what they see on the way.

export const TITLE = "Named by the SDK";

export class Story {
  readonly stops: string[] = [];
  readonly updates = new Set<string>();
  permissions = 0;
  questions = 0;
  replayed = 0;
  titles: unknown[] = [];
  /** Called at each piece of an answer. */
  onText = (): void => {};

  /** The test scripts the model for these prompts. The second is cancelled once its answer has begun. */
  async tell(prompt: (text: string) => Promise<void>, cancel: () => void): Promise<void> {
    await prompt("Fix the failing test.");
    this.onText = cancel;
    await prompt("Keep talking.");
    this.onText = () => {};
    await prompt("Fail.");
  }

  saw(kind: string): void {
    this.updates.add(kind);
    if (kind === "agent_message_chunk") this.onText();
  }

  allow(options: { kind: string; optionId: string }[]): { outcome: { outcome: "selected"; optionId: string } } {
    this.permissions += 1;
    const optionId = options.find((option) => option.kind === "allow_once")?.optionId ?? "";
    return { outcome: { outcome: "selected", optionId } };
  }

  decline(): { action: "decline" } {
    this.questions += 1;
    return { action: "decline" };
  }
}
