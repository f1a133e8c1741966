"""Read the jobs of urlwatch and of its fork webchanges."""
