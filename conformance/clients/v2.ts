import * as acp from "@agentclientprotocol/sdk/experimental/v2";
import { type Story, TITLE } from "./story.ts";

const { agent, client } = acp.methods;

export async function drive(stream: acp.Stream, story: Story): Promise<void> {
  let ended = Promise.withResolvers<string>();
  const subagents = new Set<unknown>();
  const app = acp
    .client({ name: "sdk-client" })
    .onNotification(client.session.update, ({ params: { sessionId, update } }) => {
      story.saw(update.sessionUpdate);
      if (subagents.has(sessionId)) return;
      if (update.sessionUpdate === "subagent_update") subagents.add(update.sessionId);
      if ("stopReason" in update && typeof update.stopReason === "string") ended.resolve(update.stopReason);
    })
    .onNotification(client.auth.statusUpdate, () => story.saw("auth/status_update"))
    .onRequest(client.session.requestPermission, ({ params }) => story.allow(params.options))
    .onRequest(client.elicitation.create, () => story.decline());

  await app.connectWith(stream, async (peer) => {
    await peer.request(agent.initialize, {
      protocolVersion: acp.PROTOCOL_VERSION,
      info: { name: "sdk-client", version: "1.0.0" },
      capabilities: { elicitation: { form: {} }, auth: { terminal: {} } },
    });
    await peer.request(agent.auth.status, {});
    const place = { cwd: process.cwd() };
    const { sessionId } = await peer.request(agent.session.new, place);
    await peer.request(agent.session.setConfigOption, { sessionId, configId: "mode", type: "id", value: "ask" });
    const prompt = async (text: string): Promise<void> => {
      ended = Promise.withResolvers();
      await peer.request(agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
      story.stops.push(await ended.promise);
    };

    await story.tell(prompt, () => void peer.notify(agent.session.cancel, { sessionId }));

    await peer.request(agent.session.setTitle, { sessionId, title: TITLE });
    await peer.request(agent.session.close, { sessionId });
    story.onText = () => (story.replayed += 1);
    await peer.request(agent.session.resume, { sessionId, ...place, replayFrom: { type: "start" } });
    story.titles = (await peer.request(agent.session.list, {})).sessions.map(({ title }) => title);
    await peer.request(agent.session.delete, { sessionId });
  });
}
