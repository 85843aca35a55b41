from turnkeeper.console.agents.page_tour import PageTour

agent = PageTour(pace=0)
