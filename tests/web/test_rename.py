async def test_renamed_agent_keeps_its_events(shop):
    await shop.post("/api/agents/offers/rename", 400, new_name="../sale")
    await shop.post("/api/agents/offers/rename", new_name="sale")
    assert list(shop.service.registry.entries) == ["sale"]
    assert len(await shop.service.workspace.events("sale")) == 3
